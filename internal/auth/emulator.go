package auth

import (
	"os"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
)

// EmulatorVariable names the address of a Pub/Sub emulator. While it is set, no credentials are looked for.
const EmulatorVariable = "PUBSUB_EMULATOR_HOST"

// Emulated reports whether PUBSUB_EMULATOR_HOST is set, in which case no Google service may be called.
func Emulated() bool { return os.Getenv(EmulatorVariable) != "" }

// RequireGoogleCredentials fails if a service would need Google's default credentials while an emulator is in use,
// because the search for those asks a metadata server. section is where the config has the identity.
func RequireGoogleCredentials(service, section string, identity config.Identity) error {
	if !Emulated() || identity.CredentialsFile != "" {
		return nil
	}
	return problem.New(problem.Misconfigured,
		"%s needs Google credentials, and with %s set none are looked for.", service, EmulatorVariable).
		WithCure("Unset the variable, or name the credentials in %s.credentials_file.", section)
}
