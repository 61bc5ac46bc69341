package topology

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Lacks reports whether a broker says that it has no such request. franz-go's error for that has no type.
func Lacks(ctx context.Context, client *kgo.Client, key kmsg.Key) bool {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "topicferry", "1"
	response, err := request.RequestWith(ctx, client)
	return err == nil && response.ErrorCode == 0 && !kversion.FromApiVersionsResponse(response).HasKey(key.Int16())
}
