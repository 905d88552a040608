# Stands in for an RPM distribution's image: its package managers are the real ones.
extends: small.yaml
packages: [dnf, zypper, rpm, createrepo-c]
