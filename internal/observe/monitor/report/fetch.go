package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	fetchTimeout = 5 * time.Second
	// maxReportBytes is far above any real report. It bounds what a wrong address can make us read.
	maxReportBytes = 64 << 20
)

// Address is where a replica answers.
type Address struct {
	base *url.URL
}

// ParseAddress takes host:port or an http or https URL, which may have a path prefix.
// It also takes a listener's address, in which "every interface" stands for loopback.
func ParseAddress(text string) (Address, error) {
	bare := !strings.Contains(text, "://")
	if bare {
		text = "http://" + text
	}
	base, err := url.Parse(text)
	if err != nil || base.Host == "" || bare && base.Port() == "" || base.Scheme != "http" && base.Scheme != "https" {
		return Address{}, errors.New("want host:port or an http or https URL")
	}
	if base.Port() == "0" {
		return Address{}, errors.New("port 0 does not tell which port the bridge picked")
	}
	if host := base.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		base.Host = net.JoinHostPort("127.0.0.1", base.Port())
	}
	return Address{base: base}, nil
}

// String leaves out the password of a URL that has one.
func (a Address) String() string { return strings.TrimPrefix(a.base.Redacted(), "http://") }

// Resolve gives each IP address of a host name an Address of its own. A name without any stays, so that
// Gather says why. So does that of an https URL, which its certificate is for.
func Resolve(ctx context.Context, addresses []Address, lookUp func(context.Context, string) ([]string, error)) []Address {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var resolved []Address
	for _, address := range addresses {
		hosts, err := lookUp(ctx, address.base.Hostname())
		if err != nil || len(hosts) == 0 || address.base.Scheme == "https" {
			resolved = append(resolved, address)
			continue
		}
		for _, host := range slices.Sorted(slices.Values(hosts)) {
			base := *address.base
			base.Host = net.JoinHostPort(host, cmp.Or(base.Port(), "80"))
			resolved = append(resolved, Address{base: &base})
		}
	}
	return resolved
}

// Gather asks every address at once and merges the answers. A replica that gives none is listed with the reason.
func Gather(ctx context.Context, addresses []Address) Summary {
	answers := make([]answer, len(addresses))
	var fetches sync.WaitGroup
	for i, address := range addresses {
		fetches.Go(func() {
			report, err := fetch(ctx, address)
			answers[i] = answer{address: address.String(), report: report, err: err}
		})
	}
	fetches.Wait()
	return merge(answers)
}

// client asks only the address that it is given: a redirect is an answer from something else.
var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func fetch(ctx context.Context, address Address) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.base.JoinPath(Path).String(), nil)
	if err != nil {
		return Report{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return Report{}, rootCause(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Report{}, fmt.Errorf("it answers %d %s, not a topicferry status", response.StatusCode, http.StatusText(response.StatusCode))
	}
	var report Report
	err = json.NewDecoder(io.LimitReader(response.Body, maxReportBytes)).Decode(&report)
	if ctx.Err() != nil {
		return Report{}, rootCause(ctx.Err())
	}
	if err != nil || report.StartedAt.IsZero() {
		return Report{}, errors.New("its answer is not a topicferry status")
	}
	return report, nil
}

// rootCause drops the layers of an HTTP error that only repeat the address.
func rootCause(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", fetchTimeout)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause.Err
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return cause.Err
	}
	return err
}
