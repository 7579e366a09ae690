//! Shared virtual memory and buffers with a device address, which a replay gets at other addresses
//! than the program did.
//!
//! An aligned word that points into a live allocation is taken to be a pointer wherever it is. It is
//! moved on its way to the device, and moved back before a result is compared.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub(crate) struct Allocation {
    recorded: u64,
    pub real: u64,
    size: u64,
    serial: u64,
    pub is_usm: bool,
    /// Whether its address has been put where a kernel could find it.
    escaped: Cell<bool>,
}

/// One process's allocations, by recorded address and by real address.
#[derive(Default)]
pub(crate) struct Space([BTreeMap<u64, Rc<Allocation>>; 2]);

#[derive(Default)]
pub(super) struct Allocations(HashMap<u32, Space>);

#[derive(Clone, Copy)]
pub(crate) struct Pointers<'a>(Option<&'a Space>);

impl Space {
    pub fn is_empty(&self) -> bool {
        self.0[0].is_empty()
    }

    pub fn pointers(&self) -> Pointers<'_> {
        Pointers(Some(self).filter(|space| !space.is_empty()))
    }

    pub fn add(&mut self, recorded: u64, real: u64, size: u64, serial: u64, is_usm: bool) {
        let allocation =
            Rc::new(Allocation { recorded, real, size, serial, is_usm, escaped: false.into() });
        let [by_recorded, by_real] = &mut self.0;
        // A buffer's addresses are known until they are reused, since a sub-buffer may outlive it.
        by_recorded.extract_if(recorded..recorded.saturating_add(size), |_, _| true).for_each(drop);
        by_recorded.insert(recorded, allocation.clone());
        by_real.retain(|_, old| old.real + old.size <= real || real + size <= old.real);
        by_real.insert(real, allocation);
    }

    /// Its real address stays known until it is reused, since memory may still hold pointers to it.
    pub fn remove(&mut self, recorded: u64) -> Option<Rc<Allocation>> {
        self.0[0].remove(&recorded)
    }
}

impl Allocations {
    pub fn space(&mut self, process: u32) -> &mut Space {
        self.0.entry(process).or_default()
    }

    pub fn of(&self, process: u32) -> Pointers<'_> {
        self.0.get(&process).map_or(Pointers::NONE, Space::pointers)
    }

    pub fn escaped(&self) -> impl Iterator<Item = u64> {
        self.0
            .values()
            .flat_map(|space| space.0[0].values())
            .filter(|allocation| allocation.escaped.get())
            .map(|allocation| allocation.serial)
    }
}

impl<'a> Pointers<'a> {
    /// Moves nothing.
    pub const NONE: Self = Pointers(None);

    /// The allocation that holds `address` on one side, and the offset in it.
    fn find(self, side: usize, address: u64) -> Option<(&'a Allocation, u64)> {
        let (start, allocation) = self.0?.0[side].range(..=address).next_back()?;
        Some((&**allocation, address - start))
            .filter(|(allocation, offset)| *offset <= allocation.size)
    }

    pub fn real(self, recorded: u64) -> Option<u64> {
        self.find(0, recorded).map(|(allocation, offset)| allocation.real + offset)
    }

    /// How many bytes the real allocation has from there on.
    pub fn room(self, recorded: u64) -> Option<u64> {
        self.find(0, recorded).map(|(allocation, offset)| allocation.size - offset)
    }

    /// Moves the pointers in bytes that are bound for `address`.
    pub fn to_real(self, bytes: &mut [u8], address: u64) {
        self.relocate(0, bytes, address, |allocation| {
            allocation.escaped.set(true);
            allocation.real
        });
    }

    pub fn to_recorded(self, bytes: &mut [u8], address: u64) {
        self.relocate(1, bytes, address, |allocation| allocation.recorded);
    }

    fn relocate(
        self,
        side: usize,
        bytes: &mut [u8],
        address: u64,
        to: impl Fn(&Allocation) -> u64,
    ) {
        let Some(map) = self.0.map(|space| &space.0[side]) else { return };
        let (Some((low, _)), Some((high, last))) = (map.first_key_value(), map.last_key_value())
        else {
            return;
        };
        let aligned = bytes.get_mut((address.wrapping_neg() % 8) as usize..).unwrap_or_default();
        for word in aligned.as_chunks_mut::<8>().0 {
            let value = Some(u64::from_le_bytes(*word))
                .filter(|value| (*low..=high + last.size).contains(value));
            if let Some((allocation, offset)) = value.and_then(|value| self.find(side, value)) {
                *word = (to(allocation) + offset).to_le_bytes();
            }
        }
    }
}
