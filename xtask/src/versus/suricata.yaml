%YAML 1.1
---
# Suricata 7 with ngfwd's stock variables and depths, and otherwise set up to be quick.
# `cargo xtask versus` appends the rule files.

vars:
  address-groups:
    HOME_NET: "[10.0.0.0/8,172.16.0.0/12,192.168.0.0/16]"
    EXTERNAL_NET: "!$HOME_NET"
    AIM_SERVERS: $EXTERNAL_NET
    DC_SERVERS: $HOME_NET
    DNP3_CLIENT: $HOME_NET
    DNP3_SERVER: $HOME_NET
    DNS_SERVERS: $HOME_NET
    ENIP_CLIENT: $HOME_NET
    ENIP_SERVER: $HOME_NET
    FTP_SERVERS: $HOME_NET
    HTTP_SERVERS: $HOME_NET
    MODBUS_CLIENT: $HOME_NET
    MODBUS_SERVER: $HOME_NET
    SIP_SERVERS: $HOME_NET
    SMTP_SERVERS: $HOME_NET
    SQL_SERVERS: $HOME_NET
    SSH_SERVERS: $HOME_NET
    TELNET_SERVERS: $HOME_NET
  port-groups:
    DNP3_PORTS: 20000
    FILE_DATA_PORTS: "[$HTTP_PORTS,110,143]"
    FTP_PORTS: 21
    GENEVE_PORTS: 6081
    HTTP_PORTS: 80
    MAIL_PORTS: "[110,143]"
    MODBUS_PORTS: 502
    ORACLE_PORTS: 1521
    SHELLCODE_PORTS: "!80"
    SIP_PORTS: "[5060,5061,5600]"
    SSH_PORTS: 22
    TEREDO_PORTS: 3544
    VXLAN_PORTS: 4789

# The same work as `ngfwd replay`: one thread, no checksums, flows picked up in mid-stream, and
# nothing inspected past the depths or once encrypted.
runmode: single
pcap-file:
  checksum-checks: no
exception-policy: ignore
threshold-file: /dev/null
stream:
  inline: yes
  midstream: yes
  checksum-validation: no
  bypass: yes
  memcap: 2gb
  reassembly:
    depth: 1mb
    memcap: 4gb
    randomize-chunk-size: no
app-layer:
  protocols:
    tls:
      enabled: yes
      encryption-handling: bypass
      ja3-fingerprints: auto
    http:
      enabled: yes
      libhtp:
        default-config:
          personality: IDS
          request-body-limit: 100kb
          response-body-limit: 100kb
          response-body-decompress-layer-limit: 2
          http-body-inline: auto
          # As Suricata ships them.
          request-body-minimal-inspect-size: 32kb
          request-body-inspect-window: 4kb
          response-body-minimal-inspect-size: 40kb
          response-body-inspect-window: 16kb
    http2:
      enabled: yes
    quic:
      enabled: yes
    smtp:
      enabled: yes
      mime:
        decode-mime: yes
        decode-base64: yes
        decode-quoted-printable: yes

# Its fastest matching.
mpm-algo: hs
spm-algo: hs
detect:
  profile: high
  prefilter:
    default: auto
flow:
  memcap: 1gb
  hash-size: 262144
  prealloc: 65536

# Alerts, and the console lines that say what has loaded and when.
outputs:
  - eve-log:
      enabled: yes
      filename: suricata.json
      types:
        - alert:
            metadata: no
stats:
  enabled: no
unix-command:
  enabled: no
logging:
  default-log-level: info
  outputs:
    - console:
        enabled: yes
