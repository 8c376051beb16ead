//! IKEv2 (RFC 7296) as a state machine, without sockets or a clock.
