use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::super::{Includes, Kernel, kernels};
use super::find;

fn parse(source: &str) -> Vec<Kernel> {
    kernels(source.as_bytes(), b"", &Includes::default(), &[])
}

/// Each kernel as `name(type name, …)`.
fn signatures(kernels: &[Kernel]) -> String {
    let signature = |kernel: &Kernel| {
        let parameters = kernel.parameters.iter();
        let list: Vec<_> = parameters.map(|p| format!("{} {}", p.type_name, p.name)).collect();
        format!("{}({})", kernel.name, list.join(", "))
    };
    kernels.iter().map(signature).collect::<Vec<_>>().join(" ")
}

#[test]
fn parameters() {
    let prelude = "
        typedef float2 real; typedef real alias, *alias_pointer;
        typedef __global const unsigned char *bytes;
        typedef const int fixed;
        typedef struct { int a; struct { int b; } c; } __attribute__((packed)) anonymous;
        typedef struct tag { int a; } tagged;
        typedef enum { A, B } choice;
        typedef float row[4];
        typedef float wide __attribute__((ext_vector_type(8)));
        typedef write_only image2d_t output;";
    for (written, expected) in [
        ("const unsigned x", "uint uint Private"),
        ("long unsigned int x", "ulong ulong Private"),
        ("signed char x", "char char Private"),
        ("__global float *restrict x", "float* float* Global"),
        ("float global *const x", "float* float* Global"),
        ("global int const *__restrict__ x", "int* int* Global read"),
        ("constant uint4 *x", "uint4* uint4* Constant read"),
        ("volatile __local short x[]", "short* short* Local"),
        ("global void *x", "void* void* Global"),
        ("global float x[2][3]", "float[3]* float[3]* Global"),
        ("global float (*x)[3]", "float[3]* float[3]* Global"),
        ("const global int *global *x", "int** int** Global"),
        ("alias x", "alias float2 Private"),
        ("global alias *x", "alias* float2* Global"),
        ("bytes x", "uchar* uchar* Global read"),
        ("global fixed *x", "fixed* int* Global read"),
        ("global row *x", "row* float[4]* Global"),
        ("global row x", "float* float* Global"),
        ("wide x", "wide float8 Private"),
        ("anonymous x", "anonymous struct anonymous Private"),
        ("tagged x", "tagged struct tag Private"),
        ("global struct tag *x", "struct tag* struct tag* Global"),
        ("choice x", "choice enum choice Private"),
        ("image3d_t x", "image3d_t image3d_t Global read"),
        ("__read_write image1d_array_t x", "image1d_array_t image1d_array_t Global"),
        ("output x", "output image2d_t Global"),
        ("sampler_t x", "sampler_t sampler_t Private"),
        ("queue_t x", "queue_t queue_t Private"),
        ("pipe int x", "int pipe Global read"),
        ("write_only pipe real x", "real pipe Global"),
        ("global int *__attribute__((aligned(16))) x", "int* int* Global"),
    ] {
        let found = parse(&format!("{prelude} kernel void k({written}) {{}}"));
        let [p] = &found[0].parameters[..] else {
            panic!("{written}: {found:?}");
        };
        let access = if p.read_only { " read" } else { "" };
        let described = format!("{} {} {:?}{access}", p.type_name, p.base_type, p.space);
        assert_eq!((&*p.name, &*described), ("x", expected), "{written}");
    }
}

#[test]
fn only_kernels_are_listed_and_each_once() {
    let source = r#"
        constant int table[] = { 1, 2 };
        constant float2 pair = (float2){ 1, 2 };
        struct s { int kernel_size; };
        kernel void early(int, global int *);
        float helper(float x) { typedef int local_name; return "}"[0] + '}'; }
        __attribute__((reqd_work_group_size(8, 1, 1))) void __kernel none(void) { { } }
        kernel void (wrapped)() __attribute__((vec_type_hint(int))) {}
        kernel_exec(64, float4) void hinted(int pipe) {}
        _Pragma("x") void early(int n, global int *out) {}
        kernel void early(int, global int *);
        extern "C" { kernel void elsewhere(float); }"#;
    assert_eq!(
        signatures(&parse(source)),
        "early(int n, int* out) none() wrapped() hinted(int pipe) elsewhere(float )"
    );
}

#[test]
fn macros_conditions_and_headers() {
    let header = "#pragma once
        #ifdef SEEN
        kernel void twice() {}
        #endif
        #define SEEN
        #define BEGIN(T) kernel void fill_##T(global T *out) {
        #define END }";
    let source = "#include <make.h>
        #include <make.h>
        #if 0
        #include <unused.h>
        #endif
        BEGIN(int) END BEGIN(float) END
        kernel void NAME(int a
        #ifdef cl_khr_fp64
            , double b
        #endif
        #if __OPENCL_VERSION__ >= 200
            , queue_t c
        #endif
        ) {}";
    let disk = [("make.h", header), ("unused.h", "kernel void unused() {}")];
    let includes = find(source, "", &disk);
    let with =
        |predefined| signatures(&kernels(source.as_bytes(), b"-DNAME=k", &includes, predefined));
    let fills = "fill_int(int* out) fill_float(float* out)";
    assert_eq!(with(&[]), format!("{fills} k(int a)"));
    assert_eq!(
        with(&["cl_khr_fp64", "__OPENCL_VERSION__=300"]),
        format!("{fills} k(int a, double b, queue_t c)")
    );
}
