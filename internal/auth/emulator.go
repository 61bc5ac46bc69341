package auth

import "os"

// EmulatorVariable names the address of a Pub/Sub emulator. While it is set, no credentials are looked for.
const EmulatorVariable = "PUBSUB_EMULATOR_HOST"

// Emulated reports whether PUBSUB_EMULATOR_HOST is set, in which case no Google service may be called.
func Emulated() bool { return os.Getenv(EmulatorVariable) != "" }
