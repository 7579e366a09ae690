//! The GPU's cache during one launch. Memory is read a page at a time, and only the bytes that
//! were stored are written back.

use std::collections::HashMap;

use super::Result;
use crate::memory::Memory;

const PAGE: usize = 4096;
const RECENT: usize = 1024;

struct Page {
    address: u64,
    bytes: [u8; PAGE],
    /// Which bytes were stored, once any was.
    stored: Option<Box<[bool; PAGE]>>,
}

pub struct Pages<'a> {
    memory: &'a Memory,
    pages: Vec<Box<Page>>,
    by_number: HashMap<u64, usize>,
    /// A quicker way to the same, by the low bits of the number.
    recent: Vec<(u64, usize)>,
}

#[cold]
fn fault(access: &str, address: u64, memory: &str) -> String {
    format!("it {access} {address:#x}, which is {memory}")
}

impl<'a> Pages<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        let recent = vec![(u64::MAX, 0); RECENT];
        Pages { memory, pages: Vec::new(), by_number: HashMap::new(), recent }
    }

    #[inline]
    fn find(&mut self, address: u64) -> Option<usize> {
        let number = address / PAGE as u64;
        match self.recent[number as usize % RECENT] {
            (known, index) if known == number => Some(index),
            _ => self.fetch(number),
        }
    }

    fn fetch(&mut self, number: u64) -> Option<usize> {
        let index = match self.by_number.get(&number) {
            Some(&index) => index,
            None => {
                let address = number * PAGE as u64;
                let mut page = Box::new(Page { address, bytes: [0; PAGE], stored: None });
                self.memory.read(address, &mut page.bytes).ok()?;
                self.by_number.insert(number, self.pages.len());
                self.pages.push(page);
                self.pages.len() - 1
            }
        };
        self.recent[number as usize % RECENT] = (number, index);
        Some(index)
    }

    #[inline]
    pub fn load<const N: usize>(&mut self, address: u64) -> Result<[u8; N]> {
        let index = self.find(address).ok_or_else(|| fault("reads", address, "not mapped"))?;
        match self.pages[index].bytes[address as usize % PAGE..].first_chunk() {
            Some(bytes) => Ok(*bytes),
            None => self.load_across(address),
        }
    }

    #[cold]
    fn load_across<const N: usize>(&mut self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        for (byte, address) in bytes.iter_mut().zip(address..) {
            [*byte] = self.load(address)?;
        }
        Ok(bytes)
    }

    #[inline]
    pub fn store(&mut self, address: u64, bytes: &[u8]) -> Result {
        let index = self.find(address).ok_or_else(|| fault("writes", address, "not mapped"))?;
        let (page, start) = (&mut self.pages[index], address as usize % PAGE);
        if page.stored.is_none() && !self.memory.is_writable(address) {
            return Err(fault("writes", address, "read-only"));
        }
        let (here, rest) = bytes.split_at(bytes.len().min(PAGE - start));
        page.bytes[start..][..here.len()].copy_from_slice(here);
        page.stored.get_or_insert_with(|| Box::new([false; PAGE]))[start..][..here.len()]
            .fill(true);
        if rest.is_empty() { Ok(()) } else { self.store(address + here.len() as u64, rest) }
    }

    pub fn write_back(self) -> Result {
        for page in &self.pages {
            let mut start = 0;
            for run in page.stored.iter().flat_map(|stored| stored.chunk_by(|a, b| a == b)) {
                let (address, bytes) = (page.address + start as u64, &page.bytes[start..]);
                if run[0] && self.memory.write(address, &bytes[..run.len()]).is_err() {
                    return Err(fault("writes", address, "not mapped"));
                }
                start += run.len();
            }
        }
        Ok(())
    }
}
