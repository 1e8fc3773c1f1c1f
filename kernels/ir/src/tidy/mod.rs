//! Passes that remove what inlining and the other passes leave behind. They need to know nothing about a launch.

mod arrays;
mod declare;
mod flatten;
mod propagate;
mod repeat;
mod unread;
mod unroll;

pub(crate) use declare::{declare, undeclare};
pub use repeat::unroll_in_part;

use crate::kernel::Kernel;
use unroll::Wishes;

pub(crate) fn tidy(kernel: &mut Kernel) {
    simplify(kernel, None);
}

/// Like [`tidy`], and unrolls the loops that ask for it, keep an array out of registers or walk a tree in a group.
pub(crate) fn unroll(kernel: &mut Kernel) {
    simplify(kernel, Some(Wishes::of(kernel)));
}

/// A finished kernel with its short loops unrolled too, which a driver's compiler does by itself.
pub fn without_short_loops(finished: &Kernel) -> Kernel {
    let mut kernel = finished.clone();
    undeclare(&mut kernel.body);
    simplify(&mut kernel, Some(Wishes::ShortLoops));
    declare(&mut kernel);
    kernel
}

fn simplify(kernel: &mut Kernel, wishes: Option<Wishes>) {
    propagate::propagate(kernel, wishes);
    if arrays::split(kernel) {
        propagate::propagate(kernel, None);
    }
    unread::remove(kernel);
    kernel.body = flatten::flatten(std::mem::take(&mut kernel.body));
}
