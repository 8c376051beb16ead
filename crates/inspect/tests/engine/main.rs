//! The engine through its public interface: rule text in, packets in, verdicts and alerts out.

mod actions;
mod dialects;
mod fields;
mod keywords;
mod limits;
mod link;
mod loading;
mod segmentation;
mod tuning;
