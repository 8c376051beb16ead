mod chains;
mod fixtures;
mod identities;
mod openssl;
mod signatures;
