package secret_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/secondhand-scheduler/secondhand/pkg/memory"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
	"github.com/secondhand-scheduler/secondhand/pkg/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func code(err error) problem.Code {
	if all := problem.All(err); len(all) > 0 {
		return all[0].Code
	}
	return ""
}

func fill(ctx context.Context, v *secret.Vault, group, text string) (string, error) {
	return v.Filler(group).Fill(ctx, "field", text, secret.Verbatim)
}

// readOnly is the executor's view of the table. Its reads take time, and are counted.
type readOnly struct {
	store.Store
	reads atomic.Int32
}

func (r *readOnly) Get(ctx context.Context, key store.Key) (store.Item, error) {
	r.reads.Add(1)
	time.Sleep(10 * time.Millisecond)
	return r.Store.Get(ctx, key)
}

func (*readOnly) Put(context.Context, store.Item, store.Version) error { return errors.New("denied") }

func TestSecretsBelongToTheirGroup(t *testing.T) {
	ctx, v := t.Context(), secret.New(memory.NewStore())
	for i := range 150 {
		check(t, v.Set(ctx, "a", fmt.Sprintf("s%03d", i), "hunter2"))
	}
	check(t, v.Set(ctx, "ab", "own", "other"))
	check(t, v.Delete(ctx, "a", "s000"))
	if err := v.Delete(ctx, "a", "s000"); code(err) != "secret.not_found" {
		t.Errorf("second delete: %v", err)
	}
	key, err := v.SigningKey(ctx, "a")
	check(t, err)
	infos, err := v.List(ctx, "a")
	check(t, err)
	if shown, _ := json.Marshal(infos); len(infos) != 149 || infos[0].Name != "s001" || infos[0].UpdatedAt.IsZero() || strings.Contains(string(shown), "hunter2") {
		t.Errorf("listed %s", shown)
	}
	if _, err := fill(ctx, v, "a", "${secret:own}"); code(err) != "secret.unknown" {
		t.Errorf("another group's secret: %v", err)
	}

	check(t, v.DeleteGroup(ctx, "a"))
	infos, _ = v.List(ctx, "a")
	newKey, _ := v.SigningKey(ctx, "a")
	if other, _ := fill(ctx, v, "ab", "${secret:own}"); len(infos) != 0 || newKey == key || other != "other" {
		t.Errorf("after DeleteGroup: %d secrets, same key %t, other group's secret %q", len(infos), newKey == key, other)
	}
}

func TestSetRefusesBadInput(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        problem.Code
	}{
		{"a b", "v", "name.invalid"},
		{"a", "", "secret.value_invalid"},
		{"a", "\xff", "secret.value_invalid"},
		{"a", strings.Repeat("x", secret.MaxValue+1), "value.too_large"},
	} {
		if err := secret.New(memory.NewStore()).Set(t.Context(), "g", c.name, c.value); code(err) != c.want {
			t.Errorf("%q: got %v, want %s", c.name, err, c.want)
		}
	}
}

func TestFill(t *testing.T) {
	v := secret.New(memory.NewStore())
	check(t, v.Set(t.Context(), "g", "a", "1"))
	check(t, v.Set(t.Context(), "g", "nested", "${secret:a}"))
	for _, c := range []struct {
		text, want string
		fault      problem.Code
	}{
		{"$HOME ${other}", "$HOME ${other}", ""},
		{"<${secret:a}${secret:a}>", "<11>", ""},
		{"${secret:nested}", "${secret:a}", ""},
		{"${secret:b}", "", "secret.unknown"},
		{"${secret:a", "", "secret.reference_invalid"},
		{"${secret: a}", "", "secret.reference_invalid"},
		{strings.Repeat("${secret:a}", secret.MaxReferences+1), "", "secret.too_many"},
	} {
		if got, err := fill(t.Context(), v, "g", c.text); got != c.want || code(err) != c.fault {
			t.Errorf("%s: got %q and %v, want %q and %q", c.text, got, err, c.want, c.fault)
		}
	}
}

func TestReadsAreSharedAndChangesShowInTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, table := t.Context(), &readOnly{Store: memory.NewStore()}
		api, executor := secret.New(table.Store), secret.New(table)
		expect := func(v *secret.Vault, want string) {
			if got, err := fill(ctx, v, "g", "${secret:a}"); got != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		}
		expect(executor, "")
		check(t, api.Set(ctx, "g", "a", "old"))
		_, err := api.SigningKey(ctx, "g")
		check(t, err)

		table.reads.Store(0)
		impatient, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		if _, err := fill(impatient, executor, "g", "${secret:a}"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() {
				expect(executor, "old")
				if err := executor.Sign(ctx, "g", http.Header{}, "id", nil); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if n := table.reads.Load(); n != 2 {
			t.Errorf("%d reads, want one of the secret and one of the key", n)
		}

		expect(api, "old")
		check(t, api.Set(ctx, "g", "a", "new"))
		expect(api, "new")
		time.Sleep(2 * time.Second)
		expect(executor, "new")
	})
}

func TestRacingCreatorsAgreeOnOneKey(t *testing.T) {
	table, keys := memory.NewStore(), make([]string, 20)
	var wg sync.WaitGroup
	for i := range keys {
		wg.Go(func() { keys[i], _ = secret.New(table).SigningKey(t.Context(), "g") })
	}
	wg.Wait()
	for _, key := range keys {
		if key != keys[0] || !strings.HasPrefix(key, "whsec_") {
			t.Fatalf("keys: %q", keys)
		}
	}
}

func TestOldKeysSignForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, v := t.Context(), secret.New(memory.NewStore())
		var keys []string
		expect := func(want ...bool) {
			t.Helper()
			header, body := http.Header{}, []byte("hello")
			check(t, v.Sign(ctx, "g", header, "id", body))
			for i, key := range keys {
				receiver, err := standardwebhooks.NewWebhook(key)
				check(t, err)
				if err := receiver.Verify(body, header); (err == nil) != want[i] {
					t.Errorf("key %d of %d: got %v, want accepted to be %t", i+1, len(keys), err, want[i])
				}
			}
		}
		add := func(key string, err error) {
			check(t, err)
			keys = append(keys, key)
		}
		add(v.SigningKey(ctx, "g"))
		expect(true)
		add(v.RotateSigningKey(ctx, "g"))
		expect(true, true)
		time.Sleep(secret.Grace - time.Second)
		add(v.RotateSigningKey(ctx, "g"))
		expect(true, true, true)
		time.Sleep(time.Second)
		expect(false, true, true)
	})
}

func TestRedact(t *testing.T) {
	const odd = `p/w "é"&<x>`
	for _, c := range []struct {
		name       string
		values     []string
		text, want string
		cut        bool
	}{
		{"every time", []string{"hunter2"}, "a hunter2 b hunter2", "a [secret] b [secret]", false},
		{"the token alone", []string{"Bearer abc123"}, "bad token abc123", "bad token [secret]", false},
		{"in a query", []string{odd}, "?k=" + url.QueryEscape(odd), "?k=[secret]", false},
		{"in a path", []string{odd}, "/" + url.PathEscape(odd), "/[secret]", false},
		{"in Go's JSON", []string{odd}, `"p/w \"é\"\u0026\u003cx\u003e"`, `"[secret]"`, false},
		{"in JavaScript's JSON", []string{odd}, `"p/w \"é\"&<x>"`, `"[secret]"`, false},
		{"in PHP's JSON", []string{odd}, `"p\/w \"\u00e9\"&<x>"`, `"[secret]"`, false},
		{"overlapping values", []string{"abcd", "cdef"}, "-abcdef-", "-[secret]-", false},
		{"cut by the limit", []string{"hunter2"}, "got hunte", "got ", true},
		{"cut inside an escape", []string{odd}, "k=p%2Fw+%2", "k=", true},
		{"whole at the cut", []string{"abca"}, "got abca", "got [secret]", true},
		{"a mere likeness in a whole text", []string{"hunter2"}, "go hunt", "go hunt", false},
		{"blank values hide nothing", []string{""}, "text", "text", true},
	} {
		f := secret.New(memory.NewStore()).Filler("g")
		for _, value := range c.values {
			f.Hide(value)
		}
		if got := f.Redact(c.text, c.cut); got != c.want {
			t.Errorf("%s: %q became %q, want %q", c.name, c.text, got, c.want)
		}
	}
}
