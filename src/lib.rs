//! Checks litmus tests and GPU kernels against scoped memory models.
