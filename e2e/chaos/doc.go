// Package chaos runs the binary under a seeded schedule of faults, and judges what arrives.
// Its tests need the build tag chaos; docs/internals/testing.md lists their flags.
package chaos
