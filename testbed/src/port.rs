//! Loopback ports for child processes.

use std::{
    fmt, iter,
    net::{Ipv4Addr, UdpSocket},
};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A free TCP port that stays ours while a server restarts on it. Displays as `127.0.0.1:PORT`.
pub struct Port {
    pub number: u16,
    /// Other testbeds, in any process, pass over a number whose UDP port is taken.
    _claim: UdpSocket,
}

impl Port {
    pub fn free() -> Result<Self> {
        let claim = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            // It must not listen: a child that is being started has a copy, and would keep the port taken.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).and_then(|()| probe.bind((Ipv4Addr::LOCALHOST, number).into())).ok()?;
            Some(Self { number, _claim: claim })
        };
        // Below the range from which the kernel picks for outgoing connections.
        let mut candidates = iter::repeat_with(|| fastrand::u16(12_000..30_000)).take(1000);
        candidates.find_map(claim).context("no free loopback port")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}
