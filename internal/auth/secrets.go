package auth

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/token"
)

// ReadSecret returns a secret from its file, if it has one, without the line break that editors and echo add.
func ReadSecret(read ReadFile, inline config.Secret, path string) (string, error) {
	if path == "" {
		return strings.TrimRight(string(inline), "\r\n"), nil
	}
	data, err := read(path)
	if err != nil {
		return "", fmt.Errorf("cannot read a secret: %w", err)
	}
	secret := strings.TrimRight(string(data), "\r\n")
	if secret == "" {
		return "", fmt.Errorf("the secret file %s is empty", path)
	}
	return secret, nil
}

// OAuthTokens reads the client's secret and CA, and returns a cache of its tokens.
// section is where the config has the settings, for a cure to name.
func OAuthTokens(section string, settings config.OAuth, read ReadFile) (*token.Cache[string], error) {
	secret, err := ReadSecret(read, settings.ClientSecret, settings.ClientSecretFile)
	if err != nil {
		return nil, err
	}
	authorities, err := loadAuthorities(read, "the OAuth token endpoint", "", settings.CAFile, settings.CAPassword, settings.CAPasswordFile)
	if err != nil {
		return nil, err
	}
	return token.OAuth(section, settings.OAuthClient, secret, authorities), nil
}
