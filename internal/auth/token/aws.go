package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
)

// AWS returns a cache of the login's keys. It calls nothing until they are first needed. The SDK's search for keys ends
// at the metadata service, and noInstanceRole, unless it is nil, is the error to give instead of asking there.
func AWS(login config.AWSLogin, noInstanceRole *problem.Problem) (*Cache[aws.Credentials], error) {
	provider, err := awsProvider(context.Background(), login, noInstanceRole)
	if err != nil {
		return nil, err
	}
	everFound := false
	return &Cache[aws.Credentials]{fetch: func(ctx context.Context) (aws.Credentials, time.Time, error) {
		// The SDK reads its files once, so rotated keys need a new provider.
		if reloaded, err := awsProvider(ctx, login, noInstanceRole); err == nil {
			provider = reloaded
		}
		keys, err := provider.Retrieve(ctx)
		if err != nil {
			return aws.Credentials{}, time.Time{}, explainAWS(err, everFound)
		}
		everFound = true
		if !keys.CanExpire {
			return keys, time.Time{}, nil
		}
		return keys, keys.Expires, nil
	}}, nil
}

func awsProvider(ctx context.Context, login config.AWSLogin, noInstanceRole *problem.Problem) (aws.CredentialsProvider, error) {
	loaded, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithSharedConfigProfile(login.Profile),
		awsconfig.WithRegion(login.STSRegion),
		awsconfig.WithDefaultRegion("aws-global"),
		awsconfig.WithRetryMaxAttempts(1), // the Cache retries
		awsconfig.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, problem.New(problem.Misconfigured, "The AWS configuration cannot be used (%s).", OneLine(err.Error())).
			WithCure("Check the profile's name and the AWS config and credentials files.")
	}
	if noInstanceRole != nil && aws.IsCredentialsProvider(loaded.Credentials, (*ec2rolecreds.Provider)(nil)) {
		return nil, noInstanceRole
	}
	if login.RoleARN == "" {
		return loaded.Credentials, nil
	}
	return stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), login.RoleARN, func(role *stscreds.AssumeRoleOptions) {
		role.RoleSessionName = cmp.Or(login.RoleSessionName, "topicferry")
		// MSK ends a session with its keys, and the SDK's default is 15 minutes. Every role allows an hour.
		role.Duration = time.Hour
		if login.ExternalID != "" {
			role.ExternalID = &login.ExternalID
		}
	}), nil
}

var awsRefusals = []string{
	"AccessDenied", "AccessDeniedException", "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId",
	"InvalidIdentityToken", "RegionDisabledException", "SignatureDoesNotMatch", "UnauthorizedException", "ValidationError",
}

func explainAWS(err error, everFound bool) error {
	if reply, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(awsRefusals, reply.ErrorCode()) {
		return problem.New(problem.Misconfigured,
			"AWS refused to issue credentials (%s: %s).", reply.ErrorCode(), OneLine(reply.ErrorMessage())).
			WithCure("Check the access keys, the role's ARN and external ID, and that its trust policy admits this identity.")
	}
	// The instance's role is the last place that the SDK looks in. If it has given keys before, this is an outage.
	if !everFound && strings.Contains(err.Error(), "no EC2 IMDS role found") {
		return problem.New(problem.Misconfigured, "No AWS credentials were found.").
			WithCure("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a profile, or give the pod or machine a role.")
	}
	return fmt.Errorf("fetching AWS credentials: %w", err)
}
