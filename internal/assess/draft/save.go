package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Save writes the draft to a new file, or with replace over an existing one.
// It never leaves half a config in place of a whole one.
func (d Draft) Save(path string, replace bool) (err error) {
	written, mode := path, fs.FileMode(0o644)
	if replace {
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
		if info, err := os.Stat(path); err == nil {
			mode = info.Mode().Perm()
		}
		written = fmt.Sprintf("%s.%d.new", path, os.Getpid())
	}
	if d.HasSecret {
		mode = 0o600
	}
	file, err := os.OpenFile(written, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("writing the config: %w", err)
	}
	_, err = file.Write(d.Text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil && replace {
		err = os.Rename(written, path)
	}
	if err != nil {
		return fmt.Errorf("writing the config: %w", errors.Join(err, os.Remove(written)))
	}
	return nil
}
