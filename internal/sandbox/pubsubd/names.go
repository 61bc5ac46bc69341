package pubsubd

import (
	"iter"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	topicCollection        = "topics"
	subscriptionCollection = "subscriptions"
	snapshotCollection     = "snapshots"
	deletedTopic           = "_deleted-topic_"

	maxResourcesPerProject = 10_000
	maxSnapshotsPerProject = 5000
	defaultPageSize        = 100
	maxPageSize            = 1000
)

var (
	projectPattern  = regexp.MustCompile(`^projects/[^/]+$`)
	resourcePattern = regexp.MustCompile(`^projects/[^/]+/([a-z]+)/([A-Za-z][A-Za-z0-9_.~+%-]{2,254})$`)
)

func checkName(name, collection string) error {
	parts := resourcePattern.FindStringSubmatch(name)
	if parts == nil || parts[1] != collection || isReserved(parts[2]) {
		return invalid("Invalid [%s] name: (name=%s)", collection, name)
	}
	return nil
}

func isReserved[Text string | []byte](name Text) bool {
	const prefix = "goog"
	return len(name) >= len(prefix) && strings.EqualFold(string(name[:len(prefix)]), prefix)
}

// lookUp finds a resource, or says why it cannot.
func lookUp[Resource any](resources map[string]*Resource, name, collection string) (*Resource, error) {
	if found := resources[name]; found != nil {
		return found, nil
	}
	if err := checkName(name, collection); err != nil {
		return nil, err
	}
	return nil, notFound(name)
}

// withResource finds a resource and calls use with it, holding mu throughout.
func withResource[Resource, Reply any](
	mu *sync.Mutex, find func(name string) (*Resource, error), name string, use func(*Resource) (*Reply, error),
) (*Reply, error) {
	mu.Lock()
	defer mu.Unlock()
	found, err := find(name)
	if err != nil {
		return nil, err
	}
	return use(found)
}

// countResource charges a new resource to its project. The caller holds mu.
func (s *Server) countResource(name string) error {
	collection, limit := path.Dir(name), maxResourcesPerProject
	if collectionOf(name) == snapshotCollection {
		limit = maxSnapshotsPerProject
	}
	if s.resourceCount[collection] >= limit {
		return status.Errorf(codes.ResourceExhausted, "%s has reached its limit of %d.", collection, limit)
	}
	s.resourceCount[collection]++
	return nil
}

func (s *Server) uncountResource(name string) { s.resourceCount[path.Dir(name)]-- }

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// listProject describes one page of a project's resources, holding mu meanwhile.
func listProject[Resource, Listed any](
	mu *sync.Mutex, all map[string]Resource, project string, request pageRequest, describe func(Resource) Listed,
) (listed []Listed, nextToken string, err error) {
	if !projectPattern.MatchString(project) {
		return nil, "", invalid("Invalid [projects] name: (name=%s)", project)
	}
	mu.Lock()
	defer mu.Unlock()
	names, nextToken, err := page(maps.Keys(all), project+"/", request)
	for _, name := range names {
		listed = append(listed, describe(all[name]))
	}
	return listed, nextToken, err
}

// page returns one page of the names that have the prefix. A token is the last name listed.
func page(names iter.Seq[string], prefix string, request pageRequest) (listed []string, nextToken string, err error) {
	size, token := min(int(request.GetPageSize()), maxPageSize), request.GetPageToken()
	switch {
	case size < 0:
		return nil, "", invalid("The page size must not be negative.")
	case token != "" && !strings.HasPrefix(token, prefix):
		return nil, "", invalid("Invalid page token.")
	case size == 0:
		size = defaultPageSize
	}
	for name := range names {
		if strings.HasPrefix(name, prefix) && name > token {
			listed = append(listed, name)
		}
	}
	slices.Sort(listed)
	if len(listed) > size {
		return listed[:size], listed[size-1], nil
	}
	return listed, "", nil
}
