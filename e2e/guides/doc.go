// Package guides runs the commands of the README, the tutorial and the guides, and checks the manual's links.
// The commands need bash, curl and openssl, so they run in `make interop`.
//
// A page's code blocks run in order, in one shell:
//
//	sh       Runs once, and must succeed.
//	console  Each line after "$ " is a command, and the lines below it are its whole output. It is repeated until they
//	         match, as a reader would, unless the block follows "<!-- at once -->". In the output "..." stands for any
//	         text, and a length of time for any other. A command must succeed, unless it ends in "# exits with N".
//	yaml     Is saved in the file that its first line names, as in "# rollcall.yaml".
//
// Each port on a page is replaced by a free one, and so are the default ports.
package guides
