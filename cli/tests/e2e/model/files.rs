//! The files that `run` reads and writes, as NumPy saves and loads them.

use std::fs;

use super::ways::MODEL;
use super::{cut, read, recorded, run};
use crate::harness::{Lab, Run, TAPE, settings};

fn numpy(lab: &Lab, code: &str) -> String {
    let code = format!("from numpy import *\nx = fromfile('in0', 'u4').reshape(-1, 4, 16)\n{code}");
    lab.command(settings::tool("venv/bin/python")).args(["-c", &code]).run().ok().stdout
}

#[test]
fn an_array_gives_one_answer_however_it_was_saved() {
    let lab = recorded("scalar");
    cut(&lab, &["--input=x=in0:4x16", "--input=t=in1:()", "--output=y=out0:2x32"]).run().ok();
    numpy(
        &lab,
        "t = fromfile('in1', 'u4'); save('t', t); save('x', x); save('one', x[0]); save('zero', t[0])
save('turned', asfortranarray(x.astype('>u4'))); savez('both', t=t, x=x); savez_compressed('other', t, x)
savez('sole', x)",
    );
    for inputs in [
        "--input x=x.npy --input t=t.npy",
        "--input x=turned.npy --input t=in1",
        "--input both.npz",
        "--input x=both.npz --input t=other.npz:arr_0",
        "--input x=sole.npz --input t=both.npz",
    ] {
        run(&lab, &format!("{inputs} --output y=got")).ok();
        assert!(read(&lab, "got") == read(&lab, "out0"), "{inputs}");
    }
    run(&lab, "--input both.npz --output y.npy --output all.npz").ok();
    run(&lab, "--input x=one.npy --input t=zero.npy --output first.npy").ok();
    let piped = format!(
        "cat in0 | \"$0\" run {MODEL} --input x=/dev/stdin --input t=zero.npy --output piped.npy"
    );
    lab.command("sh").args(["-c", &piped]).arg(settings::gputape()).run().ok();
    let loaded = numpy(
        &lab,
        "for a in load('y.npy'), load('all.npz')['y'], load('first.npy'), load('piped.npy'):
    print(a.dtype, a.shape, open('out0', 'rb').read().startswith(a.tobytes()))",
    );
    assert_eq!(
        loaded,
        "uint32 (9, 2, 32) True\n".repeat(2) + "uint32 (2, 32) True\nuint32 (9, 2, 32) False\n"
    );
}

#[test]
fn what_does_not_fit_is_refused_and_nothing_is_lost() {
    let lab = recorded("scalar");
    cut(&lab, &["--input=x=in0:4x16"]).run().ok();
    numpy(
        &lab,
        "save('x', x); save('wide', x.astype('u8')); save('turned', x[0].T); save('few', x[:3])
savez('two', x, x); savez('spare', x=x, in1=x[:, 0, 0], in2=x); savez('long', tile(x, (9, 1, 1))); save('text', ['a'])",
    );
    fs::write(lab.path("cut.npy"), &read(&lab, "x.npy")[..1000]).unwrap();
    let mut damaged = read(&lab, "long.npz");
    damaged[500] ^= 1;
    fs::write(lab.path("damaged.npz"), damaged).unwrap();
    fs::write(lab.path("one"), [0; 4]).unwrap();
    fs::write(lab.path("part"), [0; 300]).unwrap();
    fs::write(lab.path("x.csv"), "1,".repeat(128)).unwrap();
    fs::write(lab.path("got.npy"), "kept").unwrap();
    for (input, message) in [
        ("x=wide.npy", &["uint32[4, 16]", "uint64[9, 4, 16]"][..]),
        ("x=turned.npy", &["uint32[4, 16]", "uint32[16, 4]"]),
        ("x=few.npy", &["has 9 frames", "has 3"]),
        ("x=two.npz", &["arr_0, arr_1", "FILE:ARRAY"]),
        ("x=text.npy", &["text.npy", "<U1"]),
        ("x=cut.npy", &["cut.npy", "cut short"]),
        ("x=part", &["whole frame", "256 bytes"]),
        ("x=x.csv", &["not kept in .csv files"]),
        ("x=absent.npy", &["absent.npy", "No such file"]),
        ("z=x.npy", &["no input z", "x, in1"]),
        ("x.npy", &["NAME=FILE"]),
        ("in1=in1", &["more than once"]),
    ] {
        run(&lab, &format!("--input {input} --input in1=in1 --output got.npy")).refuses(2, message);
    }
    run(&lab, "--input spare.npz --output got.npy").refuses(2, &["array in2", "2 inputs (x, in1)"]);
    run(&lab, "--input x=damaged.npz --input in1=one --frames 2 --output got.npy")
        .refuses(2, &["damaged.npz", "checksum"]);
    run(&lab, "--input x=x.npy --output got.npy").refuses(2, &["input in1", "not given"]);
    for (output, message) in [
        ("x.npy", "which this command reads"),
        (TAPE, "it is a tape"),
        ("y=a", "out0"),
        ("y.PNG", "not kept in .png files"),
    ] {
        run(&lab, &format!("--input x=x.npy --input in1=in1 --output {output}"))
            .refuses(2, &[message]);
    }
    lab.gputape(&["run", TAPE, "--output=got.npy"])
        .run()
        .refuses(2, &["not a model", "gputape model"]);
    let whole = read(&lab, MODEL);
    fs::write(lab.path(MODEL), &whole[..whole.len() - 500]).unwrap();
    run(&lab, "--input x=x.npy --input in1=in1 --output got.npy").refuses(2, &["cannot load"]);
    assert_eq!(read(&lab, "got.npy"), b"kept");
}
