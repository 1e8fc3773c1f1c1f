//! Exchanges tensors with PyTorch, NumPy, JAX, CuPy and others by DLPack, with no copy.
//!
//! [`import()`] makes a view of another library's tensor, and [`export()`] makes a tensor of a view. Each takes a [`Stream`] that
//! orders the two sides. Nothing here depends on Python; `examples/torch-op` has the glue for that.
//!
//! ```
//! use anabranch::dlpack::{self, Stream};
//! use anabranch::prelude::*;
//!
//! let [producer, consumer] = ["cpu:0", "cpu:1"].map(|spec| Device::open(spec)?.queue(Order::InOrder));
//! let (producer, consumer) = (producer?, consumer?);
//! let matrix = producer.upload(&[1.0f32, 2.0, 3.0, 4.0])?.view([2, 2])?;
//! let stream = Stream::of(&consumer);
//! // SAFETY: the stream is the consumer's own, and the producer does not use the matrix again.
//! let same = unsafe {
//!     let tensor = dlpack::export(&producer, &matrix.transposed(), stream)?;
//!     dlpack::import::<f32, 2>(&consumer, tensor, stream)?
//! };
//! assert_eq!(consumer.read_view(&same)?, [1.0, 3.0, 2.0, 4.0]);
//! # Ok::<(), anabranch::Error>(())
//! ```

mod export;
mod import;
pub mod sys;
mod tensor;
mod types;

pub use export::export;
pub use import::import;
pub use tensor::{Tensor, VERSION};
pub use types::{Element, Stream};
