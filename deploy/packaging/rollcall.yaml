# `rollcall serve --help` lists the settings, and `rollcall check` validates this file.
# Credentials and policy take effect when the file is saved; the other settings after a restart.

# To listen beyond this machine, add credentials first: see `rollcall credential --help`.
eureka-addr: 127.0.0.1:8761
xds-addr: 127.0.0.1:18000

policy-dir: policy.d
