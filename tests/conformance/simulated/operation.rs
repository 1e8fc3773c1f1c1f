//! Takes a launch's parameters apart as a GPU would, and has the CPU backend carry out operations.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anabranch_core::backend::{
    self, Address, Arg, Driver, DriverResult, Grid, Handle, KernelFault, Op, Pattern, Program,
    Rows, Signal, StreamOptions,
};
use anabranch_core::gpu::RawOp;
use anabranch_ir::{FaultReport, Kernel, Param};

/// Neither CUDA's nor HIP's, so that the core has to ask for it.
pub(super) const END_OF_OPTIONS: usize = 7;

pub(super) struct Function {
    /// The CPU backend's.
    pub(super) program: Program,
    pub(super) kernel: Kernel,
}

#[derive(Clone)]
pub(super) enum Operation {
    Nothing,
    /// `fault` is where a faulting item writes.
    Launch {
        program: Program,
        grid: Grid,
        args: Vec<Arg>,
        fault: Handle,
    },
    Fill {
        to: Handle,
        pattern: Pattern,
        count: usize,
    },
    Copy {
        from: Handle,
        to: Handle,
        size: usize,
    },
    Rows([Handle; 2], Rows),
    /// Runs the part of its graph with this number while a condition is set.
    Loop(usize, &'static AtomicBool),
    /// Sets a condition, given the words that the core passes to the kernel for that.
    Control([u64; 6]),
}

impl Operation {
    /// # Safety
    /// A launch's function is a [`Function`] or for a loop's control null, and its options are as [`RawOp::Launch`] says.
    pub(super) unsafe fn new(op: RawOp<'_>) -> Self {
        match op {
            RawOp::Fill { to, pattern, count } => Self::Fill { to, pattern, count },
            RawOp::Copy { from, to, size, .. } => Self::Copy { from, to, size },
            RawOp::Launch { function: Handle::NULL, extra, .. } => {
                // SAFETY: passed on to the caller.
                let mut parameters = unsafe { Parameters::new(extra) };
                Self::Control([(); _].map(|()| parameters.next(8)))
            }
            // SAFETY: passed on to the caller.
            RawOp::Launch { function, grid, shared, extra } => unsafe {
                Self::launch(&*function.0.cast(), grid, shared, Parameters::new(extra))
            },
        }
    }

    /// Follows the calling convention in the documentation of [`anabranch_ir::Source`].
    fn launch(function: &Function, grid: &Grid, shared: u32, mut parameters: Parameters) -> Self {
        let (Function { program, kernel }, mut shared_needed) = (function, 0);
        let argument = |param: &Param| match param {
            Param::Scalar(var) => {
                let size = kernel.vars[var.0].ty.size();
                Arg::Scalar { bits: parameters.next(size), size }
            }
            Param::Input(_) | Param::Output(_) => {
                Arg::Buffer { start: at(parameters.pointer()), len: parameters.next(8) }
            }
            Param::Shared(slice) => {
                let len = parameters.next(8);
                let size = (len as usize * slice.element_size).next_multiple_of(16);
                shared_needed += size;
                Arg::Shared { len, size }
            }
        };
        let args = kernel.params.iter().map(argument).collect();
        let items = [(); 3].map(|()| parameters.next(8));
        let (slot, slots) = (parameters.next(4) as usize, parameters.pointer());
        assert_eq!(parameters.read, parameters.size, "there are too many parameters");
        assert!(shared_needed <= shared as usize, "the launch has too little shared memory");
        let fault = Handle(slots.0.wrapping_byte_add(slot * size_of::<FaultReport>()));
        Self::Launch { program: *program, grid: Grid { items, ..*grid }, args, fault }
    }
}

/// # Safety
/// The words are as `DynamicGraphs::loop_control` says.
unsafe fn control([condition, slots, start, checked, flag, most]: [u64; 6]) {
    let slots = with_exposed_provenance_mut::<FaultReport>(slots as usize);
    // SAFETY: passed on to the caller.
    unsafe {
        let flag = with_exposed_provenance_mut::<u32>(flag as usize).as_ref();
        let is_sound = (0..checked as usize).all(|slot| (*slots.add(slot)).site == 0);
        let rounds = &mut (*slots.add(start as usize)).item[0];
        *rounds = flag.map_or(0, |_| *rounds + 1);
        let goes_on = flag.is_none_or(|flag| *flag != 0 && *rounds < most && is_sound);
        (*with_exposed_provenance_mut::<AtomicBool>(condition as usize)).store(goes_on, SeqCst);
    }
}

fn at(pointer: Handle) -> Address {
    Address { block: pointer, offset: 0 }
}

/// Reads the fields of a C struct, whose padding is not initialised.
struct Parameters {
    start: *const u8,
    size: usize,
    read: usize,
}

impl Parameters {
    /// # Safety
    /// `extra` is a list of options that points to parameters, which outlive the result.
    unsafe fn new(extra: *mut *mut c_void) -> Self {
        // SAFETY: passed on to the caller.
        unsafe {
            let [buffer_key, start, size_key, size, end] = *extra.cast::<[*mut c_void; 5]>();
            assert_eq!([buffer_key, size_key, end].map(<*mut _>::addr), [1, 2, END_OF_OPTIONS]);
            Self { start: start.cast(), size: *size.cast(), read: 0 }
        }
    }

    /// A field of `size` bytes, with that alignment.
    fn next(&mut self, size: usize) -> u64 {
        let (offset, mut bytes) = (self.read.next_multiple_of(size), [0; 8]);
        self.read = offset + size;
        assert!(self.read <= self.size, "there are too few parameters");
        // SAFETY: the field lies within the parameters.
        bytes[..size]
            .copy_from_slice(unsafe { std::slice::from_raw_parts(self.start.add(offset), size) });
        u64::from_le_bytes(bytes)
    }

    fn pointer(&mut self) -> Handle {
        Handle(with_exposed_provenance_mut(self.next(8) as usize))
    }
}

/// A CPU device that works on the thread which waits for it, and runs groups in an adverse order.
pub(super) struct Engine {
    cpu: &'static dyn Driver,
    stream: Box<dyn backend::Stream>,
}

impl Engine {
    pub(super) fn new(seed: u64) -> DriverResult<Self> {
        let cpu: &dyn Driver = Box::leak(anabranch_cpu::shuffled(seed));
        Ok(Self { cpu, stream: cpu.stream(StreamOptions::default())? })
    }

    /// # Safety
    /// The operation's memory is alive, and free of conflicts.
    pub(super) unsafe fn run(&mut self, operation: &Operation) {
        let op = match *operation {
            Operation::Nothing | Operation::Loop(..) => return,
            // SAFETY: passed on to the caller.
            Operation::Control(words) => return unsafe { control(words) },
            Operation::Launch { ref program, ref grid, ref args, .. } => {
                Op::Launch { program, grid, args, slot: Some(0) }
            }
            Operation::Fill { to, pattern, count } => {
                Op::Fill { to: at(to), size: count * pattern.size(), pattern }
            }
            Operation::Copy { from, to, size } => Op::Copy { from: at(from), to: at(to), size },
            Operation::Rows([from, to], rows) => Op::UploadRows { from, to: at(to), rows },
        };
        // SAFETY: passed on to the caller; the event is used only here.
        unsafe {
            let done = self.stream.submit(op, &[], Signal::Host).unwrap().unwrap();
            self.cpu.wait(done).unwrap();
            self.cpu.release(done);
            let findings = self.stream.take_faults(0..1).unwrap();
            if let (Operation::Launch { fault, .. }, [(_, KernelFault::Fault(report))]) =
                (operation, &*findings)
            {
                fault.0.cast::<FaultReport>().write_volatile(*report);
            }
        }
    }
}
