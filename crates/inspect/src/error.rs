use std::path::PathBuf;

/// A fault that stops a whole rule set. One bad rule is only [`Rejected`](crate::Rejected).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{}: {problem}", path.display())]
    Source { path: PathBuf, problem: String },
    #[error("variable {name}: {problem}")]
    Variable { name: String, problem: String },
    #[error("{at}: {problem}")]
    Tuning { at: crate::Location, problem: String },
    #[error("Hyperscan: {0}")]
    Hyperscan(String),
}

impl From<ngfwd_hyperscan::Error> for Error {
    fn from(error: ngfwd_hyperscan::Error) -> Self {
        Self::Hyperscan(error.to_string())
    }
}
