//! Decrypting, beside nginx as a TLS-to-TLS proxy, and over a bad link beside no decrypting.
//! It needs root, nginx and h2load. An argument picks `cpu` or `wan`.

mod site;
mod stand;

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ngfwd_benches::rules;
use ngfwd_dataplane::Counter;
use ngfwd_inspect::{Engine, Settings};
use ngfwd_lab::{Daemon, Host, Impairment, Network, SERVER};

use crate::site::{OBJECT, Site};
use crate::stand::Stand;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 3;
const CONNECTIONS: usize = 32;
const OBJECTS: usize = 6400;
const HANDSHAKES: usize = 1600;
/// Names an `ngfwd` to measure as well, whole, on the kernel's packet sockets.
const BINARY: &str = "NGFWD_BENCH_BINARY";
const PROXY: &str = "192.0.2.1:8443";

const WIRE: &str = "
policy = [{ action = 'allow' }]
ports = { a = { interface = 'lan0', wire = 'b' }, b = { interface = 'wan0' } }
";
const DECRYPT: &str = "tls = { ca_certificate = 'ca/ca.pem', ca_key = 'ca/ca.key', trust = 'root/ca.pem', decrypt = [{}] }";

fn main() -> Result<()> {
    let part = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    let site = Site::new()?;
    if part != "wan" {
        beside_nginx(&site)?;
    }
    if part != "cpu" {
        over_a_bad_link(&site)?;
    }
    Ok(())
}

/// Gbit of objects, and handshakes, for each second of CPU.
type Rates = [f64; 2];

fn beside_nginx(site: &Site) -> Result<()> {
    let settings = Settings { stream_depth: u64::MAX, ..Settings::default() };
    let engines = [
        ("ngfwd, no rules", rules::none()),
        ("ngfwd, with rules", rules::chosen_with("", settings)?),
    ];
    println!("{:28}{:>24}{:>24}", "per CPU second", "Gbit of 64 KiB objects", "handshakes");
    for _ in 0..ROUNDS {
        let peer = nginx(site)?;
        let print = |name: &str, [bulk, rate]: Rates| {
            let ratios = [bulk / peer[0], rate / peer[1]];
            println!("{name:28}{bulk:16.2} {:6.2}x{rate:16.0} {:6.2}x", ratios[0], ratios[1]);
        };
        print("nginx", peer);
        for (name, engine) in &engines {
            print(name, worker(site, engine)?);
        }
        if let Some(binary) = std::env::var_os(BINARY) {
            let (network, binary) = (Network::new()?, binary.as_ref());
            let _origin = site.serve(&network.server)?;
            let daemon =
                Daemon::start(&network.firewall, binary, site.folder(), &[WIRE, DECRYPT].concat())?;
            print(
                "the daemon, no rules",
                load(site, &network.client, &SERVER.to_string(), || cpu_time(daemon.id()))?,
            );
        }
    }
    Ok(())
}

fn nginx(site: &Site) -> Result<Rates> {
    let Network { client, firewall, server, .. } = &Network::new()?;
    firewall.run("ip address add 192.0.2.1 peer 192.0.2.10 dev lan0")?;
    firewall.run("ip address add 192.0.2.2 peer 192.0.2.80 dev wan0")?;
    let (_origin, proxy) = (site.serve(server)?, site.proxy(firewall)?);
    load(site, client, PROXY, || cpu_time(proxy.id()))
}

fn worker(site: &Site, engine: &Arc<Engine>) -> Result<Rates> {
    let network = Network::new()?;
    let (_origin, stand) =
        (site.serve(&network.server)?, stand(site, &network, DECRYPT, engine.clone())?);
    let rates = load(site, &network.client, &SERVER.to_string(), || Ok(stand.cpu_time()))?;
    let totals = stand.counters.totals();
    let skipped =
        totals.named().filter(|it| it.0.contains("skipped_bytes") && !it.0.contains("no_rules"));
    ensure!(totals.get(Counter::TlsBytes) > (OBJECTS * OBJECT) as u64, "some was not decrypted");
    ensure!(skipped.map(|it| it.1).sum::<u64>() == 0, "some was not inspected");
    Ok(rates)
}

fn stand(site: &Site, network: &Network, tls: &str, engine: Arc<Engine>) -> Result<Stand> {
    for host in [&network.client, &network.server] {
        host.run("/usr/sbin/ethtool -K eth0 tx off tso off gso off")?;
    }
    Stand::start(&network.firewall, &[WIRE, tls].concat(), &site.path("bench.toml"), engine)
}

fn load(
    site: &Site,
    client: &Host,
    server: &str,
    cpu_time: impl Fn() -> Result<Duration>,
) -> Result<Rates> {
    let per_second = |count: usize, paths: Vec<String>| {
        let urls = Vec::from_iter(paths.iter().map(|path| format!("https://{server}/{path}")));
        let before = cpu_time()?;
        let line = format!(
            "h2load --h1 --groups X25519 -c {CONNECTIONS} -n {count} -N 20 {}",
            urls.join(" ")
        );
        let report = client.run(&line)?;
        ensure!(report.contains(&format!("status codes: {count} 2xx")), "{report}");
        Ok(count as f64 / (cpu_time()? - before).as_secs_f64())
    };
    let objects = per_second(OBJECTS, (0..site.objects).map(|it| format!("{it}.html")).collect())?;
    Ok([objects * OBJECT as f64 * 8e-9, per_second(HANDSHAKES, vec!["once".into()])?])
}

/// Of all its threads, in user space and in the kernel.
fn cpu_time(process: u32) -> Result<Duration> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))?.flatten().map(|thread| {
        let text = fs::read_to_string(thread.path().join("schedstat"))?;
        Ok(Duration::from_nanos(text.split(' ').next().context("no time")?.parse()?))
    });
    threads.sum()
}

fn over_a_bad_link(site: &Site) -> Result<()> {
    let link = Some(Impairment { delay: Duration::from_millis(10), loss: 0.01, reordering: 0.0 });
    println!("{:44}{:>12}{:>12}", "Mbit/s at 20 ms and 1% loss each way", "as it is", "decrypted");
    for (side, links) in [("client's", [link, None]), ("server's", [None, link])] {
        for congestion in ["cubic", "bbr"] {
            let [plain, decrypted] = ["", DECRYPT].map(|tls| goodput(site, links, congestion, tls));
            let name = format!("on the {side} side, from {congestion}");
            match (plain, decrypted) {
                (Ok(plain), Ok(own)) => {
                    println!("{name:44}{plain:12.1}{own:12.1} {:6.2}x", own / plain)
                }
                (Err(error), _) | (_, Err(error)) => println!("{name:44}{error:#}"),
            }
        }
    }
    Ok(())
}

fn goodput(
    site: &Site,
    links: [Option<Impairment>; 2],
    congestion: &str,
    tls: &str,
) -> Result<f64> {
    let network = Network::impaired(links)?;
    network.server.run(&format!("ip route replace 192.0.2.0/24 dev eth0 congctl {congestion}"))?;
    let (_origin, _stand) =
        (site.serve(&network.server)?, stand(site, &network, tls, rules::none())?);
    // Running out of time is as good an end as any.
    let mut curl = network.client.curl(8, &format!("https://{SERVER}/large"));
    let output =
        curl.args(["--insecure", "-o", "/dev/null", "-w", "%{speed_download}"]).output()?;
    Ok(String::from_utf8(output.stdout)?.parse::<f64>()? * 8e-6)
}
