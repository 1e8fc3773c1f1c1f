//! Runs the baselines of `nvidia.cu`, which nvcc builds when a row first needs them.

use std::ffi::{c_int, c_void};
use std::io::ErrorKind;
use std::process::Command;
use std::sync::OnceLock;

use anabranch::prelude::*;
use libloading::Library;

use super::{Case, Ours};
use crate::Result;
use crate::raw::{Cuda, Raw};
use crate::table::{Figures, race_prepared};

type Function =
    unsafe extern "C" fn(u64, *mut usize, *const u64, *const c_int, *mut c_void) -> c_int;

pub(crate) fn against_nvidia(device: &Device, cuda: &Cuda, case: &Case) -> Result<Figures> {
    let Some(built) = build(cuda)? else { return Ok(Figures::Needs("nvcc")) };
    let (ours, stream) = (Ours::new(device, case)?, cuda.stream()?);
    let buffers = case.inputs.iter().chain(&case.outputs).map(|bytes| cuda.upload(stream, bytes));
    let buffers = buffers.collect::<Result<Vec<_>>>()?;
    let (addresses, sizes) =
        (Vec::from_iter(buffers.iter().map(|it| it.0)), case.sizes.map(|it| it as c_int));
    // SAFETY: the library has such a function of this name.
    let function: Function = *unsafe { built.get(case.baseline) }?;
    let call = |scratch: u64, bytes: &mut usize| -> Result {
        // SAFETY: the buffers and the scratch memory are large enough, and only this stream uses them.
        match unsafe { function(scratch, bytes, addresses.as_ptr(), sizes.as_ptr(), stream.0) } {
            0 => Ok(()),
            code => Err(format!("the baseline failed with code {code}").into()),
        }
    };
    let mut bytes = 1;
    let scratch = call(0, &mut bytes).and_then(|()| cuda.allocate(bytes))?;
    let seconds = race_prepared(&mut || ours.prepare(), &mut || ours.round(), &mut || {
        (0..case.repeats).try_for_each(|_| call(scratch.0, &mut bytes))?;
        cuda.finish(stream)
    })?;
    let outputs = buffers[case.inputs.len()..].iter().zip(&case.outputs);
    // SAFETY: the memory has this length, and is idle.
    let theirs = outputs.map(|(memory, like)| unsafe { cuda.download(stream, memory, like.len()) });
    let is_right = (case.agrees)(&ours.outputs()?, &theirs.collect::<Result<Vec<_>>>()?);
    case.figures(seconds).checked([is_right, true])
}

/// `None` if there is no nvcc.
fn build(cuda: &Cuda) -> Result<Option<&'static Library>> {
    static BUILT: OnceLock<Library> = OnceLock::new();
    if BUILT.get().is_none() {
        let folder = tempfile::tempdir()?;
        let (source, built) = (folder.path().join("nvidia.cu"), folder.path().join("nvidia.so"));
        std::fs::write(&source, include_str!("nvidia.cu"))?;
        let mut nvcc = Command::new("nvcc");
        nvcc.args([
            "-O3",
            "-shared",
            "-lcublas",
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
        BUILT.get_or_init(|| library);
    }
    Ok(BUILT.get())
}
