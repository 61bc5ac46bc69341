package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Lacks reports whether a broker says that it does not offer a kind of request, as with an old Kafka or a service
// that only speaks its protocol. It has to ask, because franz-go's error for that case has no type.
func Lacks(ctx context.Context, client kmsg.Requestor, key kmsg.Key) bool {
	offered := OfferedVersions(ctx, client)
	return offered != nil && !offered.HasKey(key.Int16())
}

// OfferedVersions returns the requests that a broker offers, or nil if it does not say.
func OfferedVersions(ctx context.Context, client kmsg.Requestor) *kversion.Versions {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "topicferry", "1" // a broker refuses empty ones
	response, err := request.RequestWith(ctx, client)
	if err != nil || response.ErrorCode != 0 {
		return nil
	}
	return kversion.FromApiVersionsResponse(response)
}
