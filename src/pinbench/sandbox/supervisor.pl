# supervisor.py, for a command that reaches no model. Perl starts in a tenth of Python's time.
#
# It speaks wire.py's frames, and loads no module: that would cost more than all the rest.
# The numbers of the system calls are those of x86-64 Linux.

sub RT_SIGPROCMASK () { 14 }
sub DUP2 ()           { 33 }
sub EXECVE ()         { 59 }
sub SETSID ()         { 112 }
sub STATFS ()         { 137 }
sub PRCTL ()          { 157 }
sub SETRLIMIT ()      { 160 }
sub CLOCK_GETTIME ()  { 228 }
sub EXIT_GROUP ()     { 231 }
sub SIGNALFD4 ()      { 289 }

my ( $COMMAND, $SIGNAL, $STARTED, $EXITED, $DATA, $TAKEN, $END, $REFUSE ) = ( 1 .. 4, 6 .. 9 );
my ( $LIMIT, $USED, $MEASURE_SECONDS ) = ( 10, 11, 0.1 );
my ( $largest_file, $measured_at, @scratch_folders );
my ( $inbox, $backlog, $report, $signalled ) = ( "", "", "", 0 );
my ( $child, $started, $stdin, $stdin_ended, %outputs );

sub leave { syscall EXIT_GROUP, 0 + shift }

sub now {
    syscall CLOCK_GETTIME, 1, my $time = "\0" x 16;
    my ( $seconds, $nanoseconds ) = unpack "qq", $time;
    return $seconds + $nanoseconds / 1e9;
}

sub set_inspectable { syscall( PRCTL, 4, 0 + shift, 0, 0, 0 ) == 0 or die "prctl: $!\n" }

sub block_only { syscall RT_SIGPROCMASK, 2, my $mask = pack( "Q", shift ), 0, 8 }

# It may wait, and so needs no window: pinbench always reads a command's output.
sub frame {
    my $unsent = pack "C N N/a", @_[ 0, 1 ], $_[2] // "";
    substr( $unsent, 0, syswrite( STDOUT, $unsent ) || leave(0), "" ) while length $unsent;
}

sub become {
    my ( $cwd, $argv, $env, @streams ) = @_;
    syscall DUP2, fileno $streams[$_], 0 + $_ for 0 .. 2;
    syscall SETSID;
    umask 022;
    syscall SETRLIMIT, 4, my $no_core = pack "qq", 0, 0;
    syscall SETRLIMIT, 1, my $size = pack "qq", $largest_file, $largest_file if $largest_file;
    block_only(0);
    set_inspectable(1);
    if ( open my $score, ">", "/proc/self/oom_score_adj" ) { syswrite $score, "1000" }
    my ( $code, $subject, $failure ) = ( 127, $argv->[0], "command not found" );
    if ( chdir $cwd ) {
        my ($path) = map { /^PATH=(.*)/s } @$env;
        my @pointers = map { pack "p*", @$_, undef } $argv, $env;
        for my $folder ( $subject =~ m{/} || $path eq "" ? "" : split /:/, $path, -1 ) {
            syscall EXECVE, my $program = $folder eq "" ? $subject : "$folder/$subject", @pointers;
            ( $code, $failure ) = ( 126, "$!" ) unless $! == 2 || $! == 20;    # ENOENT, ENOTDIR
        }
    }
    else { ( $code, $subject, $failure ) = ( 126, $cwd, "$!" ) }
    syswrite STDERR, "pinbench: " . substr( $subject, 0, 1000 ) . ": $failure\n";
    leave($code);
}

sub start {
    my ( $cwd, $count, @words ) = split /\0/, shift, -1;
    my @argv = splice @words, 0, $count;
    my ( @theirs, $until_exec );
    pipe( $theirs[0], $stdin ) && pipe( $until_exec, $theirs[3] ) or die "pipe: $!\n";
    pipe( $outputs{$_}, $theirs[$_] ) or die "pipe: $!\n" for 1, 2;
    $started = $measured_at = now();
    $child   = fork // die "fork: $!\n";
    become( $cwd, \@argv, \@words, @theirs ) unless $child;
    close $_ for @theirs;
    sysread $until_exec, my $nothing, 1;    # Until then it may have no process group to signal.
    fcntl $stdin, 4, 04000;                 # F_SETFL, O_NONBLOCK
    frame( $STARTED, 0 );
}

sub reap {
    while ( $child && ( my $pid = waitpid -1, 1 ) > 0 ) {    # WNOHANG
        next if $pid != $child;
        my $code = $? & 127 ? 128 + ( $? & 127 ) : $? >> 8;
        ( $child, $report ) = ( 0, sprintf "%d %d %f", $code, $signalled, now() - $started );
        1 while kill( KILL => -1 ) + ( wait > 0 );
    }
}

sub names_in { opendir my $folder, shift or return; return grep { /^\d+$/ } readdir $folder }

sub space_used {
    my ( %in_memory, %unlinked );
    my ( $in_memory, $unlinked, $is_full, $disk ) = ( 0, 0, 0, ( stat "/workspace" )[0] );
    for my $folder ( @scratch_folders, "/dev", "/dev/shm" ) {
        syscall( STATFS, my $path = $folder, my $system = "\0" x 120 ) == 0 or next;
        my ( undef, $block, $blocks, $free ) = unpack "q4", $system;
        $in_memory += ( $blocks - $free ) * $block unless $in_memory{ ( stat $folder )[0] }++;
        $is_full = 1 if !$free && $folder !~ m{^/dev};
    }
    for my $process ( names_in("/proc") ) {
        for ( names_in("/proc/$process/fd") ) {
            my ( $device, $inode, $links, $blocks ) = ( stat "/proc/$process/fd/$_" )[ 0, 1, 3, 12 ];
            $unlinked += $blocks * 512 if $device == $disk && !$links && !$unlinked{$inode}++;
        }
    }
    return sprintf "%d %d %d", $in_memory, $unlinked, $is_full;
}

sub obey {
    sysread STDIN, $inbox, 2**18, length $inbox or leave(0);
    while ( length $inbox >= 9 ) {
        my ( $kind, $number, $size ) = unpack "C N N", $inbox;
        last if length $inbox < 9 + $size;
        my $payload = substr substr( $inbox, 0, 9 + $size, "" ), 9;
        if    ( $kind == $COMMAND )        { start($payload) }
        elsif ( $kind == $LIMIT )          { ( $largest_file, @scratch_folders ) = split /\0/, $payload }
        elsif ( $kind == $DATA && $stdin ) { $backlog .= $payload }
        elsif ( $kind == $END )            { $stdin_ended = 1 }
        elsif ( $kind == $SIGNAL )         { reap(); $child and $signalled = 1, kill $number, -$child }
    }
}

sub feed {
    my $written = syswrite $stdin, $backlog;
    if    ($written)   { substr $backlog, 0, $written, ""; frame( $TAKEN, 0, pack "N", $written ) }
    elsif ( $! != 11 ) { ( $stdin, $backlog ) = ( undef, "" ); frame( $REFUSE, 0 ) }    # EAGAIN
}

$$ == 1 or die "The supervisor runs only as the first process of a sandbox.\n";
set_inspectable(0);
$SIG{$_} = "DEFAULT" for grep { $SIG{$_} } keys %SIG;
block_only( 1 << 16 );    # SIGCHLD
my $descriptor = syscall SIGNALFD4, -1, my $mask = pack( "Q", 1 << 16 ), 8, 02000000;
open my $wakeups, "<&=", $descriptor or die "signalfd: $!\n";

while (1) {
    my ( $readable, $writable ) = ( "", "" );
    vec( $readable, fileno $_, 1 ) = 1 for \*STDIN, $wakeups, values %outputs;
    vec( $writable, fileno $stdin, 1 ) = 1 if length $backlog;
    my $is_measuring = $child && @scratch_folders;
    next if select( $readable, $writable, undef, $is_measuring ? $MEASURE_SECONDS : undef ) < 0;
    feed() if length $backlog && vec $writable, fileno $stdin, 1;
    for my $number ( grep { vec $readable, fileno $outputs{$_}, 1 } sort keys %outputs ) {
        my $size = sysread $outputs{$number}, my $data, 2**16;
        $size ? frame( $DATA, $number, $data ) : delete $outputs{$number};
    }
    if ( vec $readable, $descriptor, 1 ) { sysread $wakeups, my $signals, 2**12; reap() }
    obey() if vec $readable, 0, 1;
    undef $stdin if $stdin_ended && !length $backlog;
    if ( $is_measuring && ( $report || now() > $measured_at + $MEASURE_SECONDS ) ) {
        frame( $USED, 0, space_used() );
        $measured_at = now();
    }
    if ( $report && !%outputs ) { frame( $EXITED, 0, $report ); $report = "" }
}
