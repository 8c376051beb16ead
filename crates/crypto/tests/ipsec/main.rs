//! ESP, AH and what they are configured with, through the crate's public interface.

mod ah;
mod allocation;
mod esp;
mod proposals;
mod sa;
mod tag;
mod vectors;
mod window;
