package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/problem"
)

// A login is a mechanism with one version of its secrets.
type login struct {
	sasl.Mechanism
	// renewSoon is set if the mechanism caches its token, and is called when a broker has refused that.
	renewSoon func()
}

// rotatingLogin starts each session with the newest secrets.
type rotatingLogin struct {
	name   string
	logins *auth.Watched[login]
}

func (r *rotatingLogin) Name() string { return r.name }

func (r *rotatingLogin) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	return r.logins.Get().Authenticate(ctx, host)
}

// OnBrokerConnect is franz-go's hook, which sees how a login ended.
func (r *rotatingLogin) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		if renewSoon := r.logins.Get().renewSoon; renewSoon != nil {
			renewSoon()
		}
	}
}

func loadLogin(cfg config.Kafka, read auth.ReadFile) (login, error) {
	settings := cfg.SASL
	password, err := auth.ReadSecret(read, settings.Password, settings.PasswordFile)
	if err != nil {
		return login{}, err
	}
	switch settings.Mechanism {
	case config.MechanismPlain:
		return login{Mechanism: plain.Auth{User: settings.Username, Pass: password}.AsMechanism()}, nil
	case config.MechanismSCRAM256:
		return login{Mechanism: scram.Auth{User: settings.Username, Pass: password}.AsSha256Mechanism()}, nil
	case config.MechanismSCRAM512:
		return login{Mechanism: scram.Auth{User: settings.Username, Pass: password}.AsSha512Mechanism()}, nil
	case config.MechanismOAuth:
		return oauthLogin(settings.OAuth, read)
	case config.MechanismGoogle:
		return googleLogin(settings.Google)
	case config.MechanismAWS:
		return awsLogin(settings.AWS)
	default:
		return login{}, fmt.Errorf("kafka.sasl.mechanism: %q is not known", settings.Mechanism)
	}
}

func oauthLogin(settings config.OAuth, read auth.ReadFile) (login, error) {
	extensions := map[string]string{}
	for _, extension := range settings.Extensions {
		extensions[extension.Name] = extension.Value
	}
	if settings.TokenFile != "" {
		bearer, err := auth.ReadSecret(read, "", settings.TokenFile)
		return login{Mechanism: oauth.Auth{Token: bearer, Extensions: extensions}.AsMechanism()}, err
	}
	tokens, err := auth.OAuthTokens("kafka.sasl.oauth", settings, read)
	if err != nil {
		return login{}, err
	}
	return bearerLogin(tokens, extensions), nil
}

func googleLogin(settings config.GoogleLogin) (login, error) {
	const service = "Managed Service for Apache Kafka"
	if err := auth.RequireGoogleCredentials(service, "kafka.sasl.google", settings.Identity); err != nil {
		return login{}, err
	}
	tokens, err := token.GoogleKafka(settings.Identity, settings.Principal)
	if err != nil {
		return login{}, err
	}
	return bearerLogin(tokens, nil), nil
}

func bearerLogin(tokens *token.Cache[string], extensions map[string]string) login {
	return login{renewSoon: tokens.RenewSoon, Mechanism: oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		bearer, err := tokens.Get(ctx)
		return oauth.Auth{Token: bearer, Extensions: extensions}, err
	})}
}

func awsLogin(settings config.AWSLogin) (login, error) {
	var noInstanceRole *problem.Problem
	if auth.Emulated() {
		noInstanceRole = misconfigured("MSK needs AWS credentials, and with %s set the machine's role is not looked for.",
			auth.EmulatorVariable).
			WithCure("Unset the variable, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile.")
	}
	cache, err := token.AWS(settings, noInstanceRole)
	if err != nil {
		return login{}, err
	}
	return login{renewSoon: cache.RenewSoon, Mechanism: aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		keys, err := cache.Get(ctx)
		return aws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: "topicferry"}, err
	})}, nil
}
