package connect

import (
	"path/filepath"
	"strings"
)

func (c *connector) translateEndpoint() {
	endpoint := c.get("cps.endpoint")
	if emulator := c.get("cps.useEmulator"); emulator.isTrue() {
		emulator.warn("the config does not name the emulator", "set PUBSUB_EMULATOR_HOST for each command, or it calls Google")
		endpoint.drop("PUBSUB_EMULATOR_HOST names an emulator")
	} else if text := endpoint.text(); text == "" || text == "pubsub.googleapis.com:443" {
		endpoint.drop("is the default")
		c.defaulted = append(c.defaulted, endpointKey)
	} else {
		c.shared.claim(&c.shared.Endpoint, endpointKey, endpoint, text)
	}
}

func (c *connector) translateCredentials() {
	// As in the connector, the first of these wins.
	var chosen *property
	for _, key := range []string{"gcp.sa.credentials.file.path", "gcp.sa.credentials.json", "gcp.credentials.file.path", "gcp.credentials.json"} {
		if p := c.get(key); chosen == nil {
			chosen = p
		} else {
			p.drop("has no effect beside " + chosen.Property)
		}
	}
	switch {
	case chosen == nil:
		c.defaulted = append(c.defaulted, credentialsKey)
	case c.options.Connection.CredentialsFile != "":
		chosen.drop("a variable gives pubsub.credentials_file")
	case strings.HasSuffix(chosen.Property, ".json") || !isPath(chosen.value):
		chosen.warn("is not in the config, which holds no credentials",
			"save the key in a file and name it in pubsub.credentials_file; with no file there, the bridge uses Application Default Credentials")
	default:
		c.shared.claim(&c.shared.CredentialsFile, credentialsKey, chosen, chosen.text())
		if !filepath.IsAbs(chosen.value) {
			chosen.warn("started from the worker's folder, and now starts from the current one", "check "+credentialsKey)
		}
	}
}

// isPath tells a path from a key, in JSON or base64, that was pasted in its place, and from a placeholder.
func isPath(value string) bool { return len(value) < 256 && !strings.ContainsAny(value, "{\"\n") }
