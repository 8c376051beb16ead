//! What was found, and what it comes to.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing, and neither good nor bad.
    Note,
    Unknown,
    /// ngfwd runs, but more slowly or less safely than it could.
    Warn,
    /// ngfwd will not start.
    Fail,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Unknown => "unknown",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    /// Whether ngfwd's start depends on it.
    pub required: bool,
    pub message: String,
    /// What a person must do, or decide.
    pub fix: Option<String>,
    /// For a root shell.
    pub commands: Vec<String>,
    pub kernel_parameters: Vec<String>,
}

impl Finding {
    pub(crate) fn new(status: Status, message: impl Into<String>) -> Self {
        Self {
            check: "",
            status,
            required: false,
            message: message.into(),
            fix: None,
            commands: Vec::new(),
            kernel_parameters: Vec::new(),
        }
    }

    pub(crate) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub(crate) fn command(mut self, command: impl Into<String>) -> Self {
        self.commands.push(command.into());
        self
    }

    /// Parameters split at spaces.
    pub(crate) fn boot_with(mut self, parameters: &str) -> Self {
        self.kernel_parameters.extend(parameters.split(' ').map(String::from));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ready,
    Blocked,
    /// Nothing failed, but something on which the start depends is unknown.
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    /// The parameters of all findings together.
    pub kernel_command_line: String,
}

impl Report {
    pub(crate) fn new(findings: Vec<Finding>) -> Self {
        let any = |status| findings.iter().any(|it| it.required && it.status == status);
        let verdict = match (any(Status::Fail), any(Status::Unknown)) {
            (true, _) => Verdict::Blocked,
            (_, true) => Verdict::Unknown,
            _ => Verdict::Ready,
        };
        // No two findings set one parameter, and `hugepages` must stay behind its `hugepagesz`.
        let parameters = findings.iter().flat_map(|finding| &finding.kernel_parameters);
        let kernel_command_line = Vec::from_iter(parameters.map(String::as_str)).join(" ");
        Self { verdict, findings, kernel_command_line }
    }
}
