//! What kernels do not support fails at build time, at the offending line.

#[test]
fn what_is_outside_the_subset_does_not_build() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
