package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
)

// UploadCrowd streams a CSV file to a group, straight to the server's store where it has one, and returns it checked.
// It tries once, and only ctx limits how long the sending takes.
func (c *Client) UploadCrowd(ctx context.Context, group string, file io.ReadSeeker, opts wire.CrowdOptions) (stored wire.CrowdFile, err error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return stored, err
	} else if size > sheet.MaxBytes {
		return stored, sheet.ErrTooLarge.At("", nil)
	}
	upload, err := call[wire.CrowdUpload](ctx, c, request{method: http.MethodPost, path: inGroup(group, "crowd-uploads")})
	if err != nil {
		return stored, err
	}
	q := query("name", opts.Name, "receiver", opts.Receiver, "encoding", opts.Encoding)
	if upload.URL != "" {
		if _, err := c.stream(ctx, http.MethodPut, upload.URL, http.Header{}, file, size); err != nil {
			return stored, err
		}
		return call[wire.CrowdFile](ctx, c, request{method: http.MethodPost, path: inGroup(group, "crowd-uploads", upload.ID, "check"), query: q, once: true})
	}
	address, err := c.address(request{path: inGroup(group, "crowd-files"), query: q})
	if err != nil {
		return stored, err
	}
	answer, err := c.stream(ctx, http.MethodPost, address, http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"text/csv"}}, file, size)
	if err != nil {
		return stored, err
	}
	return stored, json.Unmarshal(answer, &stored)
}

func (c *Client) stream(ctx context.Context, method, address string, header http.Header, file io.ReadSeeker, size int64) ([]byte, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, address, http.NoBody)
	if err != nil {
		return nil, err
	}
	if req.Header = header; size > 0 {
		req.Body, req.ContentLength = io.NopCloser(file), size
	}
	patient := c.http
	patient.Timeout = 0
	resp, err := patient.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL, _, _ = strings.Cut(failure.URL, "?") // an upload's query is a credential
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, refusal(resp)
	}
	return io.ReadAll(resp.Body)
}

// CrowdFile returns what an uploaded file holds.
func (c *Client) CrowdFile(ctx context.Context, group, ref string) (wire.CrowdFile, error) {
	return call[wire.CrowdFile](ctx, c, request{method: http.MethodGet, path: inGroup(group, "crowd-files", ref)})
}

// CrowdFiles yields a group's uploaded files.
func (c *Client) CrowdFiles(ctx context.Context, group string) iter.Seq2[wire.CrowdFile, error] {
	return list[wire.CrowdFile](ctx, c, inGroup(group, "crowd-files"))
}

// DeleteCrowdFile deletes a file. It is refused while a job names the file or a run reads it.
func (c *Client) DeleteCrowdFile(ctx context.Context, group, ref string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: inGroup(group, "crowd-files", ref)}, nil)
}

// FailedRows writes a run's failed and skipped rows, with their reasons, as a CSV file for a spreadsheet.
func (c *Client) FailedRows(ctx context.Context, id job.RunID, w io.Writer) error {
	for cursor := ""; ; {
		part, err := call[wire.CrowdReport](ctx, c, request{method: http.MethodGet, path: v1("runs", string(id), "failed-rows"), query: query("cursor", cursor)})
		if err == nil {
			_, err = io.WriteString(w, part.CSV)
		}
		if cursor = part.Next; err != nil || cursor == "" {
			return err
		}
	}
}
