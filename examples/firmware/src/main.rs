//! Cortex-M firmware with a flight recorder and no allocator.
//!
//! A control loop records each step. When it trips, it prints the last records through defmt, and
//! writes them to `firmware.tape` on the host through semihosting.

#![no_std]
#![no_main]

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;
use defmt_semihosting as _;
use gputape_core::file;
use gputape_core::flight::FlightRecorder;
use gputape_core::named::Named;
use gputape_core::record::{Phase, Stamp, Value};
use gputape_core::schema::{Field, Format, Kind};
use semihosting::io::Write;

const STEP: Kind = Kind::call(
    0x8000,
    "motor.step",
    &[Field::word("speed", Format::Signed)],
    &[Field::word("result", Format::Unsigned)],
);
const TRIP: Kind = Kind::note(0x8001, "motor.trip", &[Field::text("why")]);

const HERTZ: u64 = 25_000_000;
/// SysTick counts down through 24 bits.
const TICK_MASK: u32 = 0xff_ffff;

struct Tracer<'a> {
    ring: FlightRecorder<'a>,
    stamp: Stamp,
    last_tick: u32,
}

impl Tracer<'_> {
    fn record(&mut self, kind: &Kind, phase: Phase, value: Value) {
        let tick = SYST::get_current();
        self.stamp.time += u64::from(self.last_tick.wrapping_sub(tick) & TICK_MASK);
        self.last_tick = tick;
        defmt::unwrap!(self.ring.push(kind.id, phase, self.stamp, &[value]));
        self.stamp.ticket += u64::from(phase != Phase::Exit);
    }

    fn save(&mut self) -> semihosting::io::Result<()> {
        let mut tape = semihosting::fs::File::create(c"firmware.tape")?;
        let mut sink = |bytes: &[u8]| tape.write_all(bytes);
        file::start(&[&STEP, &TRIP], &mut sink)?;
        file::clock(0, 0, &mut sink)?;
        file::clock(HERTZ, 1_000_000_000, &mut sink)?;
        self.ring.drain(0, &mut sink)?;
        file::finish(&mut sink)
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut timer = defmt::unwrap!(cortex_m::Peripherals::take()).SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(TICK_MASK);
    timer.enable_counter();

    let mut memory = [0u64; 64];
    let ring = defmt::unwrap!(FlightRecorder::new(&mut memory));
    let mut tracer = Tracer { ring, stamp: Stamp::default(), last_tick: SYST::get_current() };
    for speed in (-100..0i64).rev() {
        tracer.record(&STEP, Phase::Entry, Value::Word(speed as u64));
        let current = speed.unsigned_abs() * 3;
        tracer.record(&STEP, Phase::Exit, current.into());
    }
    tracer.record(&TRIP, Phase::Note, "too much current".into());

    defmt::println!("dropped {=u64} records", tracer.ring.dropped());
    for record in tracer.ring.records().filter_map(|record| Named::among(&[STEP, TRIP], record)) {
        defmt::println!("{}", record);
    }
    semihosting::process::exit(tracer.save().is_err().into())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(101)
}
