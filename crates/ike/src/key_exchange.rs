//! Diffie-Hellman, as each side of an exchange sees it.

use ngfwd_crypto::{Ephemeral, Group, Secret};

use crate::message::{Notice, Payloads};
use crate::refusal::Refusal;
use crate::words::Failure;

/// The responder's half of a key exchange in the chosen group.
pub(crate) fn answer(group: Group, request: &Payloads<'_>) -> Result<(Ephemeral, Secret), Refusal> {
    let Some((_, public)) = request.key_exchange.filter(|(sent, _)| *sent == group as u16) else {
        let data = (group as u16).to_be_bytes().to_vec();
        return Err(Refusal { data, ..Notice::INVALID_KE_PAYLOAD.into() });
    };
    let ours =
        Ephemeral::new(group).map_err(|it| Refusal::because(Notice::TEMPORARY_FAILURE, it))?;
    let shared = ours.agree(public).map_err(|it| Refusal::because(Notice::INVALID_SYNTAX, it))?;
    Ok((ours, shared))
}

/// The initiator's half, given the group of the proposal that the responder chose.
pub(crate) fn finish(
    ours: Option<&Ephemeral>,
    chosen: Option<Group>,
    response: &Payloads<'_>,
) -> Result<Secret, Failure> {
    match (chosen, ours, response.key_exchange) {
        (None, ..) => Ok(Vec::new().into()),
        (Some(group), Some(ours), Some((sent, public)))
            if ours.group() == group && sent == group as u16 =>
        {
            ours.agree(public).map_err(Failure::found)
        }
        _ => Err(Failure::found("the peer's key exchange is not in the group that it chose")),
    }
}
