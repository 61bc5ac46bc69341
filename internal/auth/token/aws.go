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
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/topicferry/topicferry/internal/problem"
)

// AWSIdentity says who to be to AWS. Its zero value means the SDK's default chain.
type AWSIdentity struct {
	Profile string
	// RoleARN is a role to assume with the credentials found.
	RoleARN, SessionName, ExternalID string
	STSRegion                        string
	// InstanceRoleRefusal, if set, is the error given in place of asking the metadata service, which ends the chain.
	InstanceRoleRefusal *problem.Problem
}

// AWS returns a cache of the identity's keys. It calls nothing until they are first needed.
func AWS(identity AWSIdentity) (*Cache[aws.Credentials], error) {
	provider, err := identity.provider(context.Background())
	if err != nil {
		return nil, err
	}
	everFound := false
	return &Cache[aws.Credentials]{fetch: func(ctx context.Context) (aws.Credentials, time.Time, error) {
		// The SDK reads its files once, so rotated keys need a new provider.
		if reloaded, err := identity.provider(ctx); err == nil {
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

func (i AWSIdentity) provider(ctx context.Context) (aws.CredentialsProvider, error) {
	loaded, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(i.Profile),
		config.WithRegion(i.STSRegion),
		config.WithDefaultRegion("aws-global"),
		config.WithRetryMaxAttempts(1), // the Cache retries
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, &problem.Problem{
			Kind:  problem.Misconfigured,
			Cause: fmt.Sprintf("The AWS configuration cannot be used (%s).", OneLine(err.Error())),
			Cure:  "Check the profile's name and the AWS config and credentials files.",
		}
	}
	if i.InstanceRoleRefusal != nil && aws.IsCredentialsProvider(loaded.Credentials, (*ec2rolecreds.Provider)(nil)) {
		return nil, i.InstanceRoleRefusal
	}
	if i.RoleARN == "" {
		return loaded.Credentials, nil
	}
	return stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), i.RoleARN, func(role *stscreds.AssumeRoleOptions) {
		role.RoleSessionName = cmp.Or(i.SessionName, "topicferry")
		// MSK ends a session with its keys, and the SDK's default is 15 minutes. Every role allows an hour.
		role.Duration = time.Hour
		if i.ExternalID != "" {
			role.ExternalID = &i.ExternalID
		}
	}), nil
}

var awsRefusals = []string{
	"AccessDenied", "AccessDeniedException", "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId",
	"InvalidIdentityToken", "RegionDisabledException", "SignatureDoesNotMatch", "UnauthorizedException", "ValidationError",
}

func explainAWS(err error, everFound bool) error {
	if reply, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(awsRefusals, reply.ErrorCode()) {
		return &problem.Problem{
			Kind:  problem.Misconfigured,
			Cause: fmt.Sprintf("AWS refused to issue credentials (%s: %s).", reply.ErrorCode(), OneLine(reply.ErrorMessage())),
			Cure:  "Check the access keys, the role's ARN and external ID, and that its trust policy admits this identity.",
		}
	}
	// The instance's role ends the chain. If it has worked before, this is an outage.
	if !everFound && strings.Contains(err.Error(), "no EC2 IMDS role found") {
		return &problem.Problem{
			Kind:  problem.Misconfigured,
			Cause: "No AWS credentials were found.",
			Cure:  "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, name a profile, or give the pod or machine a role.",
		}
	}
	return fmt.Errorf("fetching AWS credentials: %w", err)
}
