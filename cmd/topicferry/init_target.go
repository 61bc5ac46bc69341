package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/topicferry/topicferry/internal/assess/draft"
)

// initTarget is the file that init may write.
type initTarget struct {
	path    string
	replace bool
}

// claimTarget asks before the scan, so that nobody waits for a refusal.
func (c *initCommand) claimTarget(ctx context.Context, path string) (initTarget, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return initTarget{}, usageErrorf("cannot write %s: %w", path, err)
		}
		return initTarget{path: path}, nil
	case err != nil:
		return initTarget{}, usageErrorf("cannot write the config: %w", err)
	case !info.Mode().IsRegular():
		return initTarget{}, usageErrorf("%s is not a regular file; name one with --out, or use --out - or --dry-run", path)
	}
	lost := "its routes and comments"
	if c.connection.namesCluster() || filepath.Clean(path) != filepath.Clean(c.configPath) {
		lost = "its routes, principals, connection settings and comments"
	}
	return initTarget{path: path, replace: true},
		c.confirm(ctx, fmt.Sprintf("Replace %s, and lose %s. To keep it, use --out FILE or --dry-run.", path, lost))
}

// write never leaves half a config in place of a whole one.
func (t initTarget) write(config draft.Draft) error {
	path, mode := t.path, fs.FileMode(0o644)
	if t.replace {
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
		if info, err := os.Stat(resolved); err == nil {
			mode = info.Mode().Perm()
		}
		t.path, path = resolved, fmt.Sprintf("%s.%d.new", resolved, os.Getpid())
	}
	if config.HasSecret {
		mode = 0o600
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("writing the config: %w", err)
	}
	_, err = file.Write(config.Text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil && t.replace {
		err = os.Rename(path, t.path)
	}
	if err != nil {
		return fmt.Errorf("writing the config: %w", errors.Join(err, os.Remove(path)))
	}
	return nil
}
