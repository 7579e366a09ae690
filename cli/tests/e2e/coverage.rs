//! Every family of OpenCL calls that `hard_cases` does not reach.

use crate::harness::Driver::{Oclgrind, Pocl7, Rusticl};
use crate::harness::{Case, assert_contains, texts};

// Buffers, launches and objects.
cases! {
    simple: Case::new("simple", 1);
    fills_copies_migrations_markers: Case::new("transfers classic", 1);
    creation_with_properties: Case::new("transfers modern", 1);
    three_dimensions: Case::new("launch_shapes", 1);
    reference_counts: Case::new("lifetimes", 2);
    deprecated_calls: Case::new("deprecated", 1);
    calls_of_1_0_only: Case::new("deprecated all", 1).layer("old_calls");
    native_kernel: Case::new("native_kernel", 2);
    pipes: Case::new("pipes", 2).layer("pipes").not_plain("uses a pipe");
    two_platforms: Case::new("contexts two-platforms", 2).beside(Oclgrind);
}

// Images, whose one wrong pixel shows in a read and in a map, and samplers.
cases! {
    image_1d: Case::new("image_types 1d", 1).spoiling(2);
    image_1d_array: Case::new("image_types 1d-array", 1).spoiling(2);
    image_2d: Case::new("image_types 2d", 1).spoiling(2);
    image_2d_array: Case::new("image_types 2d-array", 1).spoiling(2);
    image_3d: Case::new("image_types 3d", 1).spoiling(2);
    sampler: Case::new("samplers plain", 1);
    sampler_with_properties: Case::new("samplers properties", 1);
}

// Shared memory.
cases! {
    svm_commands: Case::new("svm commands", 1);
    svm_under_a_buffer: Case::new("svm under-buffer", 1);
    device_address_in_memory: Case::new("device_address table", 2).on(Pocl7).not_plain("cl_ext_buffer_device_address");
    device_address_as_argument: Case::new("device_address argument", 2).on(Pocl7).not_plain("cl_ext_buffer_device_address");
    device_address_of_host_memory: Case::new("device_address host", 2).on(Pocl7).not_plain("cl_ext_buffer_device_address");
    usm_device: Case::new("usm device", 1).on(Pocl7);
    usm_host: Case::new("usm host", 2).on(Pocl7);
    usm_shared: Case::new("usm shared", 2).on(Pocl7);
}

// Programs without source.
cases! {
    il: Case::new("il core", 1).on(Pocl7).without_source();
    il_by_extension: Case::new("il extension", 1).on(Pocl7).without_source();
    specialisation_constant: Case::new("il specialised", 1).on(Pocl7).without_source();
    built_in_kernel: Case::new("built_in", 1).layer("built_in").without_source();
}

// Command buffers. One kernel, enqueued twice, is two launches.
cases! {
    command_buffer_without_properties: Case::new("command_buffer", 2).spoiling(2);
    command_buffer_with_properties: Case::new("command_buffer", 2).on(Pocl7).spoiling(2);
}

// Memory that belongs to someone else, who is not there at the replay.
cases! {
    gl_buffer: Case::new("gl_sharing buffer", 2).recorded_with("gl_sharing");
    gl_texture: Case::new("gl_sharing texture", 2).recorded_with("gl_sharing");
    gl_renderbuffer: Case::new("gl_sharing renderbuffer", 2).recorded_with("gl_sharing");
    qualcomm_ion: Case::new("qualcomm ion", 2).recorded_with("qualcomm");
    qualcomm_dma_buf: Case::new("qualcomm dma-buf", 2).recorded_with("qualcomm");
    qualcomm_image: Case::new("qualcomm image", 2).recorded_with("qualcomm");
}

// Drivers other than PoCL, and an older OpenCL.
cases! {
    recorded_on_oclgrind: Case::new("simple", 1).on(Oclgrind);
    recorded_on_rusticl: Case::new("simple", 1).on(Rusticl);
}

#[test]
fn gl_sharing_is_logged() {
    let case = Case::new("gl_sharing texture", 2).recorded_with("gl_sharing");
    let Some(lab) = case.record() else { return };
    assert_contains(
        &texts(&lab.calls(&[]), "name").join(" "),
        &[
            "clCreateFromGLTexture",
            "clGetGLObjectInfo",
            "clEnqueueAcquireGLObjects",
            "clEnqueueReleaseGLObjects",
        ],
    );
}
