//! The ways in which a recorder is known to go wrong, each as a tiny program.
//! Crashes, a full disk and a dead recorder are in `crashes`; `dlclose` is in `ways_in`.

use crate::harness::{Case, Lab, Run, TAPE, assert_contains, compile, list};

// A write's source is stale when it is enqueued. A fault passes through it to a second result.
cases! {
    stale_write_whole: Case::new("stale_write whole", 2).spoiling(2);
    stale_write_part: Case::new("stale_write part", 2).spoiling(2);
}

// A result is valid only on completion, and is spoilt as soon as the program learns of that.
cases! {
    pending_read_wait: Case::new("pending_result wait read", 1);
    pending_read_finish: Case::new("pending_result finish read", 1);
    pending_read_poll: Case::new("pending_result poll read", 1);
    pending_read_callback: Case::new("pending_result callback read", 1);
    pending_read_thread: Case::new("pending_result thread read", 1);
    pending_read_blocking: Case::new("pending_result blocking read", 1);
    pending_read_later: Case::new("pending_result later read", 1);
    pending_read_other_queue: Case::new("pending_result other-queue read", 1);
    pending_map_wait: Case::new("pending_result wait map", 1);
    pending_map_finish: Case::new("pending_result finish map", 1);
    pending_map_poll: Case::new("pending_result poll map", 1);
    pending_map_callback: Case::new("pending_result callback map", 1);
    pending_map_thread: Case::new("pending_result thread map", 1);
    pending_map_blocking: Case::new("pending_result blocking map", 1);
    pending_map_later: Case::new("pending_result later map", 1);
    pending_map_other_queue: Case::new("pending_result other-queue map", 1);
}

// Maps.
cases! {
    pending_reads_overlap: Case::new("entangled overlap", 1).unchecked_when_plain();
    pending_read_into_map: Case::new("entangled into-map", 1);
    map_after_const_is_cast_away: Case::new("entangled const", 1);
    map_write: Case::new("maps write", 2);
    map_system_call: Case::new("maps system-call", 1);
    map_several: Case::new("maps several", 1);
    map_invalidate: Case::new("maps invalidate", 2);
    map_result: Case::new("maps result", 1);
    map_pinned: Case::new("maps pinned", 1);
}

// CL_MEM_USE_HOST_PTR.
cases! {
    host_pointer_alignment: Case::new("host_pointer alignment", 3);
    host_pointer_lifetime: Case::new("host_pointer lifetime", 2);
    host_pointer_address_reused: Case::new("host_pointer address-reused", 3);
    host_pointer_without_map: Case::new("host_pointer without-map", 2);
    host_pointer_with_map: Case::new("host_pointer with-map", 2);
}

// Objects that alias their parent.
cases! {
    sub_buffer_to_parent: Case::new("sub_buffers to-parent", 1);
    sub_buffer_to_child: Case::new("sub_buffers to-child", 1);
    sub_buffer_host_pointer: Case::new("sub_buffers host-pointer", 2);
    image_1d_from_buffer: Case::new("image_from_buffer 1d", 1);
    image_2d_from_buffer: Case::new("image_from_buffer 2d", 1).layer("image_from_buffer");
    image_2d_to_buffer: Case::new("image_from_buffer 2d-to-buffer", 1).layer("image_from_buffer");
}

// Pitches and padding.
cases! {
    rectangle_packed: Case::new("rectangles packed", 1);
    rectangle_padded: Case::new("rectangles padded", 1);
    image_packed: Case::new("image_pitches packed", 1);
    image_padded: Case::new("image_pitches padded", 1);
    image_map: Case::new("image_pitches map", 1);
    image_map_wider_in_replay: Case::new("image_pitches map", 1).replayed_with("wide_maps");
    image_map_narrower_in_replay: Case::new("image_pitches map", 1).recorded_with("wide_maps");
}

// Shared virtual memory.
cases! {
    svm_interior_pointer: Case::new("svm interior", 1);
    svm_pointers_inside: Case::new("svm linked", 1);
    svm_pointers_inside_fine_grained: Case::new("svm linked-fine", 1);
    svm_fine_grained: Case::new("svm fine", 2);
}

// Memory that the host may not read.
cases! {
    svm_written_beside_a_kernel: Case::new("entangled beside", 2).unstable();
    host_no_access: Case::new("host_access none", 1);
    host_write_only: Case::new("host_access write-only", 1);
}

// Results that are no function of the inputs.
cases! {
    uninitialised_bytes: Case::new("unstable uninitialised", 2).unstable();
    address_that_each_process_has_elsewhere: Case::new("entangled address", 2).may_be_unstable();
    order_of_atomics: Case::new("unstable atomics", 2).may_be_unstable().freeing("buffer#1");
}

// Kernel arguments and handles.
cases! {
    arguments_with_info: Case::new("kernel_args -cl-kernel-arg-info", 1);
    arguments_built_without_info: Case::new("kernel_args -w", 1);
    arguments_never_described: Case::new("kernel_args -w", 1).layer("no_arg_info");
    sampler_never_described: Case::new("samplers plain", 1).layer("no_arg_info");
    cloned_kernel: Case::new("clone_kernel", 2);
    handle_reused_on_another_thread: Case::new("handle_reuse", 300);
}

// Headers that are gone by the time of the replay.
cases! {
    include_relative: Case::new("includes relative", 1);
    include_absolute: Case::new("includes absolute", 1);
    include_working_directory: Case::new("includes working-directory", 1);
    include_parent: Case::new("includes parent", 1);
    include_macro: Case::new("includes macro", 1);
    include_rewritten: Case::new("includes rewritten", 2);
    compile_and_link: Case::new("compile_link direct", 1);
    link_with_library: Case::new("compile_link library", 1);
}

// Binaries on the device that made them. Other devices are in `cross_driver`.
cases! {
    binary_seen_built: Case::new("binary both", 1).without_source();
    binary_from_a_file: Case::new("binary load", 1).after("save").without_source();
}

// Calls that fail.
cases! {
    failing_null_pointers: Case::new("failing_calls null-pointers", 1);
    failing_null_handles: Case::new("failing_calls null-handles", 1);
    failing_absurd_sizes: Case::new("failing_calls absurd-sizes", 1);
    failing_bad_counts: Case::new("failing_calls bad-counts", 1);
    failing_bad_programs: Case::new("failing_calls bad-programs", 1);
}

// User events.
cases! {
    gate_before_read: Case::new("user_events read", 1);
    gate_before_map: Case::new("user_events map", 1);
    gate_before_finish: Case::new("user_events finish", 1);
    gate_before_wait: Case::new("user_events wait", 1);
    gate_opened_by_same_thread: Case::new("user_events same-thread", 2);
    gate_before_late_source: Case::new("user_events late-source", 1);
    gate_never_opened: Case::new("user_events never-set", 1);
}

// Callbacks that call OpenCL.
cases! {
    callback_build: Case::new("callbacks build", 1);
    callback_already_complete: Case::new("callbacks already-complete", 1);
    callback_user_event: Case::new("callbacks user-event", 1);
    callback_driver_thread: Case::new("callbacks driver-thread", 1);
    callback_opens_gate: Case::new("callbacks opens-gate", 1);
    callback_buffer_destructor: Case::new("callbacks buffer-destructor", 1);
    callback_context_destructor: Case::new("callbacks context-destructor", 1);
}

// Order across queues, threads, devices and contexts.
cases! {
    out_of_order_queue: Case::new("queues out-of-order", 4);
    out_of_order_overtaking: Case::new("queues overtaking", 2).may_be_unstable();
    two_queues: Case::new("queues two", 4);
    two_queues_ordered_by_polling: Case::new("queues polled", 4);
    queue_for_each_thread: Case::new("queues threads", 100);
    two_devices: Case::new("queues devices", 4).env("POCL_DEVICES", "pthread pthread");
    sub_devices: Case::new("queues sub-devices", 4);
    two_contexts: Case::new("contexts one-platform", 2).spoiling(2);
}

// Processes.
cases! {
    fork_first: Case::new("processes fork-first", 2);
    fork_later: Case::new("processes fork-later", 2);
    fork_exec: Case::new("processes fork-exec", 3);
    exec: Case::new("processes exec", 2);
    atexit: Case::new("processes atexit", 3);
    closes_descriptors: Case::new("processes closes-descriptors", 2);
}

// Extension functions.
cases! {
    known_extension: Case::new("extension_functions known", 1).layer("extension_functions");
    known_extension_without_platform:
        Case::new("extension_functions known-without-platform", 1).layer("extension_functions");
}

#[test]
fn unknown_extension_is_named_by_record_info_and_replay() {
    needs!("layers");
    let name = "clAddUpACME";
    let mut lab = Lab::new();
    lab.set("OPENCL_LAYERS", compile::layer("extension_functions"));
    let recorded = lab.record_faithfully(&mut lab.program("extension_functions unknown"));
    assert_contains(&recorded.stdout, &["sum: 36.5"]);
    assert_contains(&recorded.stderr, &[name]);

    let info = lab.info();
    assert_eq!(info["complete"], false);
    // The functions that the driver did not have are no loss.
    assert_eq!(list(&info["unreplayable"]).len(), 1, "{}", info["unreplayable"]);
    assert_contains(&info["unreplayable"].to_string(), &[name]);
    assert_contains(&lab.gputape(&["info", TAPE]).run().ok().stdout, &[name]);
    assert_contains(&lab.replay(&[]).run().stderr, &[name]);
}

#[test]
fn host_pointer_that_cannot_be_read_is_named() {
    let lab = Case::new("failing_calls host-pointer", 1).record().unwrap();
    assert!(lab.info()["unreplayable"].to_string().contains("cannot be read"));
    lab.assert_replays(1);
}
