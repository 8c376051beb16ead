#![no_main]
ngfwd_fuzz::target!(ngfwd_fuzz::stores::stores);
