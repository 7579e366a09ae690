//! Loads and stores in global, local and private memory.

use std::array::from_fn;

use gputape_ir3::{Address, Index, Space};

use super::program::Transfer;
use super::registers::Registers;
use super::wave::Wave;
use super::{LANES, Launch, Mask, Result, lanes};

fn addresses(registers: &Registers, address: Address) -> [u64; LANES] {
    let (low, high) = (registers.row(address.base, false), registers.row(address.base + 1, false));
    let base = |lane: usize| u64::from(high[lane]) << 32 | u64::from(low[lane]);
    match (address.space, address.index) {
        (Space::Global, None) => {
            from_fn(|lane| base(lane).wrapping_add_signed(address.offset.into()))
        }
        (Space::Global, Some(Index { register, shift, unit })) => from_fn(|lane| {
            let index = u64::from(registers.row(register, false)[lane]) << shift;
            base(lane).wrapping_add((index + address.offset as u64) << unit)
        }),
        _ => from_fn(|lane| low[lane].wrapping_add_signed(address.offset).into()),
    }
}

impl Transfer {
    pub fn run(&self, wave: &mut Wave, launch: &mut Launch, active: Mask) -> Result {
        match self.of.bytes() {
            1 => self.run_sized::<1>(wave, launch, active),
            2 => self.run_sized::<2>(wave, launch, active),
            _ => self.run_sized::<4>(wave, launch, active),
        }
    }

    fn run_sized<const N: usize>(
        &self,
        wave: &mut Wave,
        launch: &mut Launch,
        active: Mask,
    ) -> Result {
        let (registers, half) = (&mut wave.registers, self.of.is_half());
        let addresses = addresses(registers, self.address);
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |it, &byte| it << 8 | u32::from(byte));
        for component in 0..self.count {
            let register = self.register + component;
            for lane in lanes(active) {
                let address = addresses[lane].wrapping_add(u64::from(component) * N as u64);
                let stored = registers.row(register, half)[lane].to_le_bytes();
                let (all, size, owner, name) = match self.address.space {
                    Space::Global if self.is_store => {
                        launch.pages.store(address, &stored[..N])?;
                        continue;
                    }
                    Space::Global => {
                        registers.set(
                            register,
                            half,
                            lane,
                            number(&launch.pages.load::<N>(address)?),
                        );
                        continue;
                    }
                    Space::Local => {
                        (&mut launch.local, launch.local_size, registers.group_of(lane), "local")
                    }
                    Space::Private => (&mut wave.private, launch.private_size, lane, "private"),
                };
                let own = &mut all[owner * size..][..size];
                let Some(bytes) = own.get_mut(address as usize..address as usize + N) else {
                    return Err(format!(
                        "offset {address} is outside {size} bytes of {name} memory"
                    ));
                };
                match self.is_store {
                    true => bytes.copy_from_slice(&stored[..N]),
                    false => registers.set(register, half, lane, number(bytes)),
                }
            }
        }
        Ok(())
    }
}
