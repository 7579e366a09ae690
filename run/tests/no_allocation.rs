//! A loaded model runs on new inputs without allocating. It needs an OpenCL device.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gputape_run::Model;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only counts what it passes on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The tape's one kernel computes `3 * x + 1` in place, over 64 words.
#[test]
fn new_inputs_give_new_outputs_with_no_allocation() {
    let mut model =
        Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/advance.tape")).unwrap();
    assert!(ALLOCATIONS.get() > 0);
    assert_eq!((model.inputs()[0].size, model.outputs()[0].element), (256, Some("uint")));
    assert!(model.set_input(0, &[0; 4]).is_err() && model.output(2).is_err());
    model.run().unwrap();
    let before = ALLOCATIONS.get();
    for byte in 1..20 {
        model.set_input(0, &[byte; 256]).unwrap();
        // The second run starts from the same input, and not from what the first left.
        model.run().and_then(|()| model.run()).unwrap();
        assert_eq!(
            model.output(0).unwrap()[252..],
            (3 * u32::from_le_bytes([byte; 4]) + 1).to_le_bytes()
        );
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

/// The model is of `cli/tests/programs/frames.c host`. Its second output is its state.
#[test]
fn a_model_carries_its_state_with_no_allocation() {
    let mut model =
        Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recurrent.model")).unwrap();
    let (input, state) = (model.find_input("x").unwrap(), model.find_output("h").unwrap());
    assert_eq!(model.inputs()[input].shape, Some(vec![4, 16]));
    assert!(model.run().is_err() && model.find_input("h").is_err());
    let before = ALLOCATIONS.get();
    for _ in 0..2 {
        let mut expected = 9 * 1000003u32;
        for byte in 1..20 {
            model.input_mut(input).unwrap().fill(byte);
            model.run().unwrap();
            let word = u32::from_le_bytes([byte; 4]);
            expected = (expected ^ word >> 3).wrapping_mul(5).wrapping_add(1);
            assert_eq!(model.output(state).unwrap()[..4], expected.to_le_bytes());
        }
        assert_eq!(ALLOCATIONS.get(), before);
        model.reset().unwrap();
        // A reset reads the first state from the tape.
        ALLOCATIONS.set(before);
    }
}
