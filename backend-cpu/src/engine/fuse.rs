//! Fuses a product of floats with the sum that is its only use.
//!
//! A product with another use stays rounded for both. Otherwise `p - p.floor()` could be negative.

use anabranch_ir::BinaryOp::{Add, Mul, Sub};

use super::draft::{Draft, Operation};
use super::step::Step;

/// How many instructions before a sum its product is sought.
const REACH: usize = 32;

/// The drafts say which of their inputs they are the last to use.
pub(super) fn fuse(steps: &mut [Step<Draft>]) {
    for step in steps {
        match step {
            Step::Do(drafts) => {
                for draft in std::mem::take(drafts) {
                    let fused = [1, 0]
                        .into_iter()
                        .find_map(|position| with_product(draft, position, drafts));
                    drafts.push(fused.unwrap_or(draft));
                }
            }
            Step::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|arm| fuse(arm)),
            Step::Loop(_, steps) | Step::Block(_, steps) | Step::Together(_, steps) => fuse(steps),
            Step::Break(_) | Step::Continue(_) | Step::Fault(..) | Step::Call(_) => {}
        }
    }
}

/// If one input of a `sum` is a product among the `earlier` instructions, takes that from them and returns both as one.
fn with_product(sum: Draft, position: usize, earlier: &mut Vec<Draft>) -> Option<Draft> {
    let Operation::Binary(op @ (Add | Sub)) = sum.operation else { return None };
    let (register, addend) = (sum.inputs[position], sum.inputs[1 - position]);
    (sum.ty.is_float() && sum.is_last_use[position] && register != addend).then_some(())?;
    let mentions = |it: &Draft| it.output == register || it.inputs.contains(&register);
    let at = (0..earlier.len()).rev().take(REACH).find(|&at| mentions(&earlier[at]))?;
    let Draft { operation, ty, inputs: [a, b, _], output, .. } = earlier[at];
    let is_product = operation == Operation::Binary(Mul) && ty == sum.ty && output == register;
    (is_product && earlier[at + 1..].iter().all(|it| it.output != a && it.output != b))
        .then_some(())?;
    earlier.remove(at);
    let (negates_product, negates_addend) =
        (op == Sub && position == 1, op == Sub && position == 0);
    Some(Draft {
        operation: Operation::MulAdd { negates_product, negates_addend },
        inputs: [a, b, addend],
        ..sum
    })
}
