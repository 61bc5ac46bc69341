package pubsub

// PageSize is the most resources that one call lists.
const PageSize = 1000

// List collects every page of a listing. page returns the token of the next. Without an error, the result is not nil.
func List[Resource any](page func(token string) ([]Resource, string, error)) ([]Resource, error) {
	all := []Resource{}
	for token := ""; ; {
		resources, next, err := page(token)
		if err != nil {
			return nil, err
		}
		all, token = append(all, resources...), next
		if token == "" {
			return all, nil
		}
	}
}
