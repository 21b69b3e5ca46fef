package notify

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"sort"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxText is the most that any channel carries, in bytes.
	maxText  = 64 << 10
	maxTitle = 200
	// maxLink leaves half of the smallest message, WeCom's, for text.
	maxLink = 1 << 10

	ellipsis  = "…"
	cutNotice = "… [truncated]"
)

var (
	plainID = regexp.MustCompile(`^[\w-]{1,64}$`)
	// inLink escapes what net/url leaves in a query and a chat service would read as markup.
	inLink = strings.NewReplacer("<", "%3C", ">", "%3E", "|", "%7C", "@", "%40", "(", "%28", ")", "%29", " ", "%20")
)

// tidy returns m with an ID that suits a header, a one-line title, printable lines and a web link or none.
func (m Message) tidy() Message {
	if m.ID = cmp.Or(m.ID, rand.Text()); !plainID.MatchString(m.ID) {
		sum := sha256.Sum256([]byte(m.ID))
		m.ID = hex.EncodeToString(sum[:16])
	}
	m.Title = fit(cmp.Or(oneLine(m.Title), "Alert"), ellipsis, maxChars(maxTitle))
	if len(m.Lines) > 0 {
		m.Lines = strings.Split(fit(printable(m.body()), cutNotice, maxBytes(maxText)), "\n")
	}
	m.Link = webLink(m.Link)
	return m
}

func webLink(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	if link := inLink.Replace(printable(u.String())); len(link) <= maxLink {
		return link
	}
	return ""
}

func (m Message) body() string { return strings.Join(m.Lines, "\n") }

// plain is the message as one text that fits. The link is never what is cut.
func (m Message) plain(escape func(string) string, fits func(string) bool) string {
	link := ""
	if m.Link != "" {
		link = "\n" + m.Link
	}
	text := escape(strings.TrimSuffix(m.Title+"\n"+m.body(), "\n"))
	return fit(text, cutNotice, func(text string) bool { return fits(text + link) }) + link
}

// subject is the title for a mail header, where "=?" would open an encoded word that readers decode.
func (m Message) subject(chars int) string {
	return fit(strings.ReplaceAll(m.Title, "=?", "= ?"), ellipsis, maxChars(chars))
}

// printable keeps tabs and line ends, and drops the characters that steer a terminal or reorder text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }

// fit returns text, or else its longest start that fits with the notice added. It cuts between characters.
func fit(text, notice string, fits func(string) bool) string {
	if fits(text) {
		return text
	}
	start := func(n int) string {
		for n > 0 && !utf8.RuneStart(text[n]) {
			n--
		}
		return text[:n] + notice
	}
	tooLong := sort.Search(min(len(text), maxText), func(n int) bool { return !fits(start(n)) })
	return start(max(tooLong-1, 0))
}

func maxBytes(limit int) func(string) bool {
	return func(text string) bool { return len(text) <= limit }
}

// maxChars counts UTF-16 units, the strictest reading of "characters".
func maxChars(limit int) func(string) bool {
	return func(text string) bool {
		n := 0
		for _, r := range text {
			n += utf16.RuneLen(r)
		}
		return n <= limit
	}
}
