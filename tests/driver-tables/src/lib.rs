//! Checks the tables through which the CUDA and HIP backends call their drivers, against bindings that bindgen made from the
//! drivers' headers.

#![cfg(test)]

mod cuda;
mod hip;
mod shape;
