package reference

import (
	"fmt"
	"os"
)

// Keep writes a generated file if update is set. Otherwise it fails unless the file holds that text already.
func Keep(path, text string, update bool) error {
	if update {
		return os.WriteFile(path, []byte(text), 0o644)
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != text {
		return fmt.Errorf("%s is out of date: run `%s` and commit the result", path, regenerate)
	}
	return nil
}
