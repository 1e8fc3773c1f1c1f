//! The kernel library beside CUB, which nvcc builds when a row first needs it.

use std::ffi::{c_int, c_void};
use std::io::ErrorKind;
use std::process::Command;
use std::sync::OnceLock;

use anabranch::library;
use anabranch::prelude::*;
use libloading::Library;

use crate::Result;
use crate::kernels::{REPEATS, digits};
use crate::raw::{Cuda, Raw};
use crate::table::{Figures, race};

const LEN: usize = 1 << 28;

/// Those of `cub.cu`.
type Function = unsafe extern "C" fn(u64, *mut usize, u64, u64, c_int, *mut c_void) -> c_int;

type Ours = fn(&Queue, &Buffer<f32>, &Buffer<f32>) -> anabranch::Result<Event>;

pub(crate) fn sum(device: &Device, cuda: &Cuda) -> Result<Figures> {
    compare(device, cuda, ("sum", |queue, from, to| library::sum(queue, from, to)), 1)
}

pub(crate) fn scan(device: &Device, cuda: &Cuda) -> Result<Figures> {
    compare(device, cuda, ("scan", |queue, from, to| library::scan(queue, from, to)), LEN)
}

/// Both write the last `results` of the running sums.
fn compare(
    device: &Device,
    cuda: &Cuda,
    (name, ours): (&str, Ours),
    results: usize,
) -> Result<Figures> {
    let Some(cub) = build(cuda)? else { return Ok(Figures::Needs("nvcc")) };
    // Their sums stay so small that they are exact in any order.
    let values = Vec::from_iter(digits(LEN).into_iter().map(|digit| digit - 4.5));
    let (queue, stream) = (device.queue(Order::InOrder)?, cuda.stream()?);
    let (from, to) = (queue.upload(&values)?, queue.zeros(results)?);
    let (raw_from, raw_to) = (cuda.upload(stream, &values)?, cuda.allocate(4 * results)?);
    // SAFETY: the library has such a function of this name.
    let function: Function = *unsafe { cub.get(name) }?;
    let mut bytes = 0;
    let call = |scratch: u64, bytes: &mut usize| -> Result {
        // SAFETY: the buffers and the scratch memory are large enough, and only this stream uses them.
        match unsafe { function(scratch, bytes, raw_from.0, raw_to.0, LEN as c_int, stream.0) } {
            0 => Ok(()),
            code => Err(format!("CUB failed with code {code}").into()),
        }
    };
    let scratch = call(0, &mut bytes).and_then(|()| cuda.allocate(bytes))?;
    let our_round = &mut || {
        (0..REPEATS).try_for_each(|_| ours(&queue, &from, &to).map(drop))?;
        Ok(queue.finish()?)
    };
    let seconds = race(our_round, &mut || {
        (0..REPEATS).try_for_each(|_| call(scratch.0, &mut bytes))?;
        cuda.finish(stream)
    })?;
    let add = |sum: &mut f32, value: &f32| {
        *sum += value;
        Some(*sum)
    };
    let is_right = |it: Vec<f32>| values.iter().scan(0.0, add).skip(LEN - results).eq(it);
    // SAFETY: the memory has this length, and is idle.
    let theirs = unsafe { cuda.download(stream, &raw_to, results) }?;
    seconds.rate(4 * (LEN + results) * REPEATS).checked([queue.read(&to)?, theirs].map(is_right))
}

/// `None` if there is no nvcc.
fn build(cuda: &Cuda) -> Result<Option<&'static Library>> {
    static CUB: OnceLock<Library> = OnceLock::new();
    if CUB.get().is_none() {
        let folder = tempfile::tempdir()?;
        let (source, built) = (folder.path().join("cub.cu"), folder.path().join("cub.so"));
        std::fs::write(&source, include_str!("cub.cu"))?;
        let mut nvcc = Command::new("nvcc");
        nvcc.args([
            "-O3",
            "-shared",
            "-Xcompiler=-fPIC",
            &format!("-arch=sm_{}", cuda.architecture),
        ]);
        match nvcc.arg(source).arg("-o").arg(&built).status() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Ok(status) if !status.success() => {
                return Err(format!("nvcc ended with {status}").into());
            }
            other => other?,
        };
        // SAFETY: it was just built from that source.
        let library = unsafe { Library::new(built) }?;
        CUB.get_or_init(|| library);
    }
    Ok(CUB.get())
}
