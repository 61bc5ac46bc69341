package auth

import (
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/token"
)

// OAuthTokens takes the section of the config that settings come from.
func OAuthTokens(section string, settings config.OAuth, read ReadFile) (*token.Cache[string], error) {
	secret, err := ReadSecret(read, settings.ClientSecret, settings.ClientSecretFile)
	if err != nil {
		return nil, err
	}
	authorities, err := loadAuthorities(read, "the OAuth token endpoint", "", settings.CAFile, settings.CAPassword, settings.CAPasswordFile)
	if err != nil {
		return nil, err
	}
	return token.OAuth(token.OAuthClient{
		TokenURL: settings.TokenURL, ID: settings.ClientID, Secret: secret,
		Scope: settings.Scope, Audience: settings.Audience, Authorities: authorities, Section: section,
	}), nil
}

// GoogleIdentity says whom to be at Google.
func GoogleIdentity(identity config.Identity) token.GoogleIdentity {
	return token.GoogleIdentity{CredentialsFile: identity.CredentialsFile, Impersonate: identity.ImpersonateServiceAccount}
}
