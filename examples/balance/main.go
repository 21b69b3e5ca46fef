// Command balance adds a day's interest to every account, once, however many of its workers die.
//
// Load schema.sql, set DATABASE_URL, SECONDHAND_URL and SECONDHAND_API_KEY, and start any number of copies.
package main

import (
	"context"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"os"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/secondhand-scheduler/secondhand/pkg/secondhand"
)

type interest struct {
	// PerMillion is the day's rate: 100 adds a cent for each 10,000.
	PerMillion int64 `json:"per_million"`
}

var addInterest = secondhand.NewTask[interest]("add-interest")

func main() {
	if err := work(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context) error {
	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	w, err := secondhand.NewWorker(secondhand.Config{})
	if err != nil {
		return err
	}
	b := bank{db}
	addInterest.HandleRange(w, secondhand.RangeHandler[interest]{Size: b.ids, Chunk: b.credit, Finish: total})
	addInterest.Declare(w, secondhand.Job{
		Schedule:   "0 0 2 * * ?",
		Range:      &secondhand.Range{Size: 1000},
		Lanes:      2,
		MaxRunning: 20, // transactions at once, however many workers there are
		Retries:    new(10),
	}, interest{PerMillion: 100})
	return w.Run(ctx)
}

type bank struct{ db *pgxpool.Pool }

func (b bank) ids(ctx context.Context, _ *secondhand.Run[interest]) (ids secondhand.Span, err error) {
	err = b.db.QueryRow(ctx, `SELECT coalesce(min(id), 1), coalesce(max(id), 0) FROM accounts`).Scan(&ids.From, &ids.To)
	return ids, err
}

// credit commits the chunk's key with its work. A worker can die between the commit and its report,
// and the next try then finds the key and changes nothing.
func (b bank) credit(ctx context.Context, run *secondhand.Run[interest], ids secondhand.Span) error {
	slog.Info("crediting", "chunk", run.Shard, "try", run.Attempt)
	return pgx.BeginFunc(ctx, b.db, func(tx pgx.Tx) error {
		// This waits for a try that is still in its transaction, so two that overlap cannot both go on.
		inserted, err := tx.Exec(ctx, `INSERT INTO applied_chunks (key) VALUES ($1) ON CONFLICT DO NOTHING`, run.Key)
		if err != nil {
			return err
		}
		if inserted.RowsAffected() == 0 {
			run.Log.Info("an earlier try had committed")
		} else if _, err := tx.Exec(ctx, `
			WITH credited AS (
				UPDATE accounts SET cents = cents + cents * $2 / 1000000 WHERE id BETWEEN $3 AND $4 RETURNING 1
			)
			UPDATE applied_chunks SET accounts = (SELECT count(*) FROM credited) WHERE key = $1`,
			run.Key, run.Args.PerMillion, ids.From, ids.To); err != nil {
			return err
		}
		var accounts int64
		err = tx.QueryRow(ctx, `SELECT accounts FROM applied_chunks WHERE key = $1`, run.Key).Scan(&accounts)
		run.SetResult(strconv.FormatInt(accounts, 10))
		return err
	})
}

func total(_ context.Context, run *secondhand.Run[interest], chunks iter.Seq2[secondhand.ChunkResult, error]) error {
	var sum int
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		accounts, err := strconv.Atoi(chunk.Result)
		if err != nil {
			return secondhand.Permanent(err)
		}
		sum += accounts
	}
	run.SetResult(fmt.Sprintf("credited %d accounts", sum))
	return nil
}
