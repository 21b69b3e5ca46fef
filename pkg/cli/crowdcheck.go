package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/secondhand-scheduler/secondhand/pkg/crowd/sheet"
)

const previewRows = 10

func sheetFlags(cmd *cobra.Command, opts *sheet.Options) *cobra.Command {
	cmd.ValidArgsFunction = nil
	cmd.Flags().StringVar(&opts.Receiver, "receiver", sheet.DefaultReceiver, "the `column` that holds the receivers")
	cmd.Flags().StringVar(&opts.Encoding, "encoding", "", "the `encoding` of a file that is not Unicode, such as gbk")
	return cmd
}

func (a *app) checkCrowdCommand() *cobra.Command {
	var opts sheet.Options
	return sheetFlags(a.verb("check FILE", "Show how a job would read a file; needs no server", func(ctx context.Context, path string) error {
		file := a.Stdin
		if path != "-" {
			opened, err := os.Open(path)
			if err != nil {
				return err
			}
			defer opened.Close()
			file = opened
		}
		r, err := sheet.Open(file, opts)
		if err != nil {
			return err
		}
		if a.json {
			return printCrowdRows(ctx, a.Stdout, r)
		}
		return a.previewCrowd(ctx, r)
	}, "crowd check people.csv", "crowd check people.csv --receiver phone --encoding gbk --json"), &opts)
}

func printCrowdRows(ctx context.Context, w io.Writer, r *sheet.Reader) error {
	type line struct {
		Receiver  string            `json:"receiver"`
		Variables map[string]string `json:"variables"`
	}
	out := bufio.NewWriter(w)
	err := r.Each(func(row sheet.Row) error {
		if row.Receiver == "" || ctx.Err() != nil {
			return ctx.Err()
		}
		return writeJSON(out, line{row.Receiver, r.Summary.Named(row.Values)})
	})
	if flushErr := out.Flush(); err == nil {
		return flushErr
	}
	return err
}

func (a *app) previewCrowd(ctx context.Context, r *sheet.Reader) error {
	rows := [][]string{slices.Concat([]string{"LINE", r.Summary.Receiver}, r.Summary.Variables)}
	err := r.Each(func(row sheet.Row) error {
		if row.Receiver != "" && len(rows) <= previewRows {
			cells := []string{fmt.Sprint(row.Line), row.Receiver}
			for _, value := range row.Values {
				cells = append(cells, clip(value))
			}
			rows = append(rows, cells)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return a.show(nil, func(p *page) {
		for _, row := range rows {
			p.row(row...)
		}
		p.row()
		showSheet(p, r.Summary)
	})
}

func showSheet(p *page, s sheet.Summary) {
	p.field("Receiver", s.Receiver)
	p.field("Variables", strings.Join(s.Variables, ", "))
	p.field("Rows", fmt.Sprint(s.Rows))
	if s.Skipped > 0 {
		p.field("Skipped", fmt.Sprintf("%d with a blank receiver", s.Skipped))
	}
	if s.Repeats > 0 {
		text := fmt.Sprintf("%d with the receiver of an earlier row; they are sent too", s.Repeats)
		for _, r := range s.Repeated {
			text += fmt.Sprintf("\n%s is in %d rows, from line %d", r.Receiver, r.Rows, r.Line)
		}
		p.field("Repeats", text)
	}
	if s.RoundedLine > 0 {
		p.field("Warning", fmt.Sprintf("line %d has a variable with E+ in it; if it is an id, a spreadsheet has dropped its last digits", s.RoundedLine))
	}
}
