package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// profile makes one more run, which does not count, and saves JOB.cpu.pprof and JOB.heap.pprof.
func (f *fixture) profile(ctx context.Context, job string, drive func(context.Context, *run) error) error {
	if err := os.MkdirAll(f.suite.profileDir, 0o755); err != nil {
		return err
	}
	probe, err := net.Listen("tcp", "127.0.0.1:0") // only to find a free port
	if err != nil {
		return err
	}
	f.pprofAddr = probe.Addr().String()
	probe.Close()
	url, path := "http://"+f.pprofAddr+"/debug/pprof/", filepath.Join(f.suite.profileDir, job)
	progress("  profiling into %s.{cpu,heap}.pprof", path)
	_, err = f.run(ctx, topicferry, func(ctx context.Context, r *run) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		length := time.Duration(f.suite.profileSeconds) * time.Second
		cpu := make(chan error, 1)
		go func() {
			for r.server.FirstRecord() == nil && ctx.Err() == nil {
				time.Sleep(fastPoll)
			}
			cpu <- download(ctx, fmt.Sprintf("%sprofile?seconds=%.0f", url, length.Seconds()), path+".cpu.pprof", length+f.suite.patience)
		}()
		if err := drive(ctx, r); err != nil {
			return err
		}
		return errors.Join(<-cpu, download(ctx, url+"heap", path+".heap.pprof", f.suite.patience))
	})
	return err
}

func download(ctx context.Context, url, path string, timeout time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: timeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, body, 0o644)
}
